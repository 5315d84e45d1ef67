"""Random graphs of DLLs, loaded by Wine and by the model.

The DLLs come from a pool that is linked once. A case lays some of them out in folders, in any letter case, and opens a
few. Names that are in the pool several times stand for the versions of one library. Each case has names of its
own, so that one process can play hundreds: Wine can hang when it unloads DLLs after a failed load.
"""

import json
import random
import re
from dataclasses import dataclass

from cuwheel.binary import pe
from cuwheel.loader.process import NO_SYMBOL, NOT_FOUND, Machine
from cuwheel.loader.site import File, Site
from cuwheel.loader.windows import Windows
from tests.support import dlls

NAMES = [f"graph{letter}.dll" for letter in "abcdef"]  # each imports only later ones
FOLDERS = ("home", "added", "path1", "path2", "nowhere")
WINMODES = (None, None, None, 0, 0x8, 0x100, 0x400, 0x500, 0x800, 0x1000)
# Wine binds a missing export to a stub, so the bound addresses are looked at: a stub lies in no module.
_PLAY = """
import ctypes, json, os, struct
from ctypes import c_void_p, c_wchar_p, byref, string_at
k32 = ctypes.WinDLL("kernel32", use_last_error=True)
k32.GetModuleHandleW.restype = k32.LoadLibraryExA.restype = k32.GetProcAddress.restype = c_void_p

def number(address, layout="<I"):
    return struct.unpack(layout, string_at(address, struct.calcsize(layout)))[0]

def descriptors(base, directory, size, name):
    at = number(base + number(base + 60) + 136 + 8 * directory)
    while at and number(base + at + name):
        yield base + at, string_at(base + number(base + at + name))
        at += size

def thunks(address):
    while number(address, "<Q"):
        yield number(address, "<Q")
        address += 8

def loaded(names):
    found = {}
    for name in names:
        if handle := k32.GetModuleHandleW(name):
            k32.GetModuleFileNameW(c_void_p(handle), text := ctypes.create_unicode_buffer(1024), 1024)
            found[text.value.lower()] = handle
    return found

def has_stub(base):
    slots = (slot for at, _ in descriptors(base, 1, 20, 12) for slot in thunks(base + number(at + 16)))
    return not all(k32.GetModuleHandleExW(6, c_void_p(slot), byref(c_void_p())) for slot in slots)

def bind_delayed(base):
    for at, name in descriptors(base, 13, 32, 4):
        if not (library := k32.LoadLibraryExA(name, None, 0)):
            return False
        for thunk in thunks(base + number(at + 16)):
            if not k32.GetProcAddress(c_void_p(library), c_void_p(thunk & 0xFFFF if thunk >> 63 else base + thunk + 2)):
                return False
    return True

def play(case):
    for target, winmode in case["opens"]:
        try:
            base = ctypes.CDLL(target, winmode=winmode)._handle
        except FileNotFoundError:
            yield "not-found", None
            return
        for step in ("open", "delayed"):
            bound = step == "open" or bind_delayed(base)
            if not bound or any(map(has_stub, loaded(case["names"]).values())):
                yield "unbound" if bound else "delay-failed", None
                return
            yield "loaded", sorted(loaded(case["names"]))

os.add_dll_directory(os.path.abspath("added"))
for case in json.load(open("cases.json")):
    print(json.dumps(list(play(case))))
"""


@dataclass
class Case:
    root: object
    names: list
    files: list
    opens: list


def pool(seed, versions):
    """For each name, some DLLs that differ in what they export, import, delay and forward."""
    rng = random.Random(seed)
    return {name: [_dll(rng, at) for _ in range(versions)] for at, name in enumerate(NAMES)}


def _dll(rng, at):
    def symbols(name):
        return rng.sample([f"{name[:6]}_old", f"{name[:6]}_old", f"{name[:6]}_new", "#1", "#7"], 1)

    stem, later = NAMES[at][:6], NAMES[at + 1 :]
    defines = [f"{stem}_old @1", *[f"{stem}_hidden @7 NONAME"] * (rng.random() < 0.8)]
    if later and rng.random() < 0.4:
        target = rng.choice(later)
        defines.append(f"{stem}_new={_spelling(rng, target[:6])}.{symbols(target)[0]} @2")
    elif rng.random() < 0.7:
        defines.append(f"{stem}_new @2")
    used = rng.sample(later, min(len(later), rng.choice((1, 1, 2, 2, 3))))
    delayed = used[:1] if rng.random() < 0.5 else []
    imports, delays = (
        {_spelling(rng, n): symbols(n) for n in used if (n in delayed) == late} for late in (False, True)
    )
    return dlls.dll(NAMES[at], defines=defines, imports=imports, delays=delays)


def _spelling(rng, name):
    return rng.choice((name, name, name.upper(), name.title()))


def lay_out(seed, built, root, system32):
    rng, files, stem = random.Random(seed), {}, f"g{seed:04}"
    names = [name.replace("graph", stem) for name in NAMES]
    for name, versions in zip(names, built.values(), strict=True):
        folders = [root / folder for folder in FOLDERS if rng.random() < 0.55] + [system32] * (rng.random() < 0.4)
        files |= {folder / _spelling(rng, name): rng.choice(versions) for folder in folders}
    for path, content in files.items():
        path.write_bytes(re.sub(b"(?i)(g)raph", lambda match: match[1] + stem[1:].encode(), content))
    opens = []
    for name in rng.sample(names[:4], 3):
        copies = [path for path in files if path.name.lower() == name]
        if copies and rng.random() < 0.75:
            opens.append((rng.choice(copies), rng.choice(WINMODES)))
        else:  # flags for the DLL's own folder need a path
            opens.append((rng.choice((_spelling(rng, name), name[:6])), rng.choice((None, 0, 0x400, 0x800))))
    return Case(root, names, list(files), opens)


def by_model(case, system32):
    """For each step, the outcomes that Wine may report and the files that are loaded afterwards. Trims `case.opens`."""
    site = Site([], loose=(File(str(path), "", path.name, _read(path)) for path in case.files))
    path = (f"{case.root}/path1", f"{case.root}/path2")
    process, steps = Windows(site, Machine("x86_64", path, windows=True, system_path=(str(system32),))), []
    process.folders.append(f"{case.root}/added")
    for target, winmode in list(case.opens):
        file = site.files.get(str(target))
        if file and process.names.get(file.name.lower(), file) is not file:
            case.opens.remove((target, winmode))  # which of two loaded copies a name means is not defined
            continue
        faults = process.open(file or target, winmode=winmode)
        steps.append(({_as_wine_reports(fault) for fault in faults}, set(process.loaded)))
        if not faults:
            faults = process.call_delayed(process.names[process.canonical(file.name if file else target)])
            steps.append(({"delay-failed", "unbound"} if faults else set(), set(process.loaded)))
        if faults:
            break
    return steps


def _as_wine_reports(fault):
    """It takes a forwarder that leads nowhere for a missing export, and a missing DLL comes before that."""
    chain = [*(fault.importer.chain if fault.importer else ())]
    forwarded = any(one.opener for one in chain) or (chain and fault.library not in chain[-1].file.binary.needs)
    return "unbound" if fault.kind == NO_SYMBOL or forwarded else NOT_FOUND


def _read(path):
    with path.open("rb") as stream:
        return pe.read(stream)


def compare(wine, seeds, built, folder):
    """Asserts that the two agree, and yields the outcome of each step."""
    for name in FOLDERS:
        (folder / name).mkdir(parents=True, exist_ok=True)
    cases = [lay_out(seed, built, folder, wine.system32) for seed in seeds]
    predictions = [by_model(case, wine.system32) for case in cases]
    requests = [
        {
            "names": case.names,
            "opens": [(name if isinstance(name, str) else wine.path(name), winmode) for name, winmode in case.opens],
        }
        for case in cases
    ]
    (folder / "cases.json").write_text(json.dumps(requests))
    # PATH is set from the start: for a forwarder that GetProcAddress meets, Wine ignores later changes.
    path = ";".join(wine.path(folder / name) for name in ("path1", "path2"))
    done = wine.run(wine.interpreter, "-I", "-S", "-c", _PLAY, cwd=folder, WINEPATH=path)
    assert done.returncode == 0, done.stderr
    for seed, predicted, line in zip(seeds, predictions, done.stdout.splitlines(), strict=True):
        for (outcomes, files), (outcome, mapped) in zip(predicted, json.loads(line), strict=True):
            expected = {NOT_FOUND} if NOT_FOUND in outcomes else outcomes or {"loaded"}
            assert outcome in expected, f"seed {seed}: Wine says {outcome}, the model {outcomes}"
            if mapped is not None:
                assert set(map(_tail, mapped)) == set(map(_tail, files)), f"seed {seed}"
            yield outcome
    for path in (path for case in cases for path in case.files):
        path.unlink()


def _tail(path):
    """The folder and the name."""
    return tuple(path.lower().replace("\\", "/").split("/")[-2:])
