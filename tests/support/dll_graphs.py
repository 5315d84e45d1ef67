"""Load random graphs of DLLs under Wine and in the model, cuwheel's simulation of the loader, and compare the two.

The DLLs come from a pool that is linked once, which has several builds under each name, as versions of one library. A
case lays some of them out in folders, in any letter case, and opens a few. One process plays hundreds of cases, and
unloads nothing, because Wine can hang when it unloads DLLs after a failed load. So each case renames its DLLs.

Each open has two steps: the load, and then the binding of its delay imports. A step's outcome is "loaded",
"not-found", "unbound" for a missing export, or "delay-failed".
"""

import json
import random
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cuwheel.binary import pe
from cuwheel.loader.records import FaultKind, Machine
from cuwheel.loader.site import File, SitePackagesModel
from cuwheel.loader.windows_loader import WindowsProcess
from tests.support import dlls

_STEMS = [f"graph{letter}" for letter in "abcdef"]  # the DLLs' names; each imports only later DLLs
# `added` is given to os.add_dll_directory. `home` and `nowhere` are on no search path.
_FOLDERS = ("home", "added", "path1", "path2", "nowhere")
_FOLDERS_ON_PATH = ("path1", "path2")
# Flags of LoadLibraryEx. None is Python's default, and 0 the old search that includes PATH. 0x8 and 0x100 add the DLL's
# own folder, and so need a path. 0x400 searches the added folders, 0x800 System32, and 0x1000 the default folders.
_WINMODES_FOR_A_PATH = (None, None, None, 0, 0x8, 0x100, 0x400, 0x500, 0x800, 0x1000)  # a repeat makes a value likelier
_WINMODES_FOR_A_NAME = (None, 0, 0x400, 0x800)
# This script runs under Wine, and prints the steps of each case. Wine binds a missing export to a stub instead of
# failing, so the script looks for bound addresses that lie in no module.
_PLAY_CASES = """
import ctypes, json, os, struct
from ctypes import c_void_p, byref, string_at

kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
for function in (kernel32.GetModuleHandleW, kernel32.LoadLibraryExA, kernel32.GetProcAddress):
    function.restype = c_void_p

PE_HEADER_POINTER = 60
DATA_DIRECTORIES = 136  # from the PE header
IMPORTS = {"directory": 1, "size": 20, "name_field": 12}
DELAY_IMPORTS = {"directory": 13, "size": 32, "name_field": 4}
THUNKS_FIELD = 16  # of an import: the bound addresses. Of a delay import: the names.
FROM_ADDRESS_WITHOUT_REFERENCE = 6

def read_number(address, layout="<I"):
    return struct.unpack(layout, string_at(address, struct.calcsize(layout)))[0]

def read_descriptors(base, directory, size, name_field):
    header = base + read_number(base + PE_HEADER_POINTER)
    offset = read_number(header + DATA_DIRECTORIES + 8 * directory)
    while offset and read_number(base + offset + name_field):
        dll_name = string_at(base + read_number(base + offset + name_field))
        yield dll_name, read_thunks(base + read_number(base + offset + THUNKS_FIELD))
        offset += size

def read_thunks(address):
    while read_number(address, "<Q"):
        yield read_number(address, "<Q")
        address += 8

def find_loaded(names):
    handles_by_path = {}
    for name in names:
        if handle := kernel32.GetModuleHandleW(name):
            path = ctypes.create_unicode_buffer(1024)
            kernel32.GetModuleFileNameW(c_void_p(handle), path, len(path))
            handles_by_path[path.value.lower()] = handle
    return handles_by_path

def has_stub(base):
    for _, addresses in read_descriptors(base, **IMPORTS):
        for address in addresses:
            if not kernel32.GetModuleHandleExW(FROM_ADDRESS_WITHOUT_REFERENCE, c_void_p(address), byref(c_void_p())):
                return True
    return False

def bind_delay_imports(base):
    for dll_name, thunks in read_descriptors(base, **DELAY_IMPORTS):
        library = kernel32.LoadLibraryExA(dll_name, None, 0)
        if not library:
            return False
        for thunk in thunks:
            is_ordinal = thunk >> 63
            symbol = thunk & 0xFFFF if is_ordinal else base + thunk + 2
            if not kernel32.GetProcAddress(c_void_p(library), c_void_p(symbol)):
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
            if step == "delayed" and not bind_delay_imports(base):
                yield "delay-failed", None
                return
            loaded = find_loaded(case["names"])
            if any(map(has_stub, loaded.values())):
                yield "unbound", None
                return
            yield "loaded", sorted(loaded)

os.add_dll_directory(os.path.abspath("added"))
for case in json.load(open("cases.json")):
    print(json.dumps(list(play(case))))
"""


class _Open(NamedTuple):
    """One call of LoadLibraryEx."""

    target: Path | str  # a file, or a bare name
    winmode: int | None


@dataclass
class _Case:
    """Some DLLs on the disk, and the calls that open them."""

    root: Path  # holds the folders
    names: list[str]
    files: list[Path]
    opens: list[_Open]


class _PredictedStep(NamedTuple):
    """What the model expects of one step."""

    failures: set[str]  # the outcomes that Wine may report; empty if the step succeeds
    loaded_paths: set[str]


def build_pool(seed, versions):
    """Return for each name some DLLs that differ in what they export, import, delay and forward."""
    rng = random.Random(seed)
    return [[_build_dll(rng, stem) for _ in range(versions)] for stem in _STEMS]


def _build_dll(rng, stem):
    later_stems = _STEMS[_STEMS.index(stem) + 1 :]
    exports = [f"{stem}_old @1"]
    if rng.random() < 0.8:
        exports.append(f"{stem}_hidden @7 NONAME")
    if later_stems and rng.random() < 0.4:
        target = rng.choice(later_stems)
        exports.append(f"{stem}_new={_draw_spelling(rng, target)}.{_draw_symbol(rng, target)} @2")  # a forwarder
    elif rng.random() < 0.7:
        exports.append(f"{stem}_new @2")

    need_count = min(len(later_stems), rng.choice((1, 1, 2, 2, 3)))
    needed = rng.sample(later_stems, need_count)
    delayed = needed[:1] if rng.random() < 0.5 else []
    imports = _draw_imports(rng, [other for other in needed if other not in delayed])
    delays = _draw_imports(rng, delayed)
    return dlls.compile_dll(f"{stem}.dll", defines=exports, imports=imports, delays=delays)


def _draw_imports(rng, stems):
    return {_draw_spelling(rng, f"{stem}.dll"): [_draw_symbol(rng, stem)] for stem in stems}


def _draw_symbol(rng, stem):
    """Return a name or an ordinal that some builds of a DLL export."""
    return rng.choice([f"{stem}_old", f"{stem}_old", f"{stem}_new", "#1", "#7"])


def _draw_spelling(rng, name):
    return rng.choice((name, name, name.upper(), name.title()))


def _lay_out_case(seed, pool, root, system32):
    """Write a seed's DLLs, renamed from `grapha.dll` to the equally long `g0012a.dll`, and return the case."""
    rng = random.Random(seed)
    number = f"{seed:04}"
    names = [f"{stem.replace('graph', f'g{number}')}.dll" for stem in _STEMS]
    files = []
    for name, builds in zip(names, pool, strict=True):
        folders = [root / folder for folder in _FOLDERS if rng.random() < 0.55]
        if rng.random() < 0.4:
            folders.append(system32)
        for folder in folders:
            path = folder / _draw_spelling(rng, name)
            path.write_bytes(re.sub(b"(?i)(?<=g)raph", number.encode(), rng.choice(builds)))
            files.append(path)
    opens = [_draw_open(rng, name, files) for name in rng.sample(names[:4], 3)]
    return _Case(root, names, files, opens)


def _draw_open(rng, name, files):
    copies = [path for path in files if path.name.lower() == name]
    if copies and rng.random() < 0.75:
        return _Open(rng.choice(copies), rng.choice(_WINMODES_FOR_A_PATH))
    bare_name = rng.choice((_draw_spelling(rng, name), name.removesuffix(".dll")))
    return _Open(bare_name, rng.choice(_WINMODES_FOR_A_NAME))


def _run_in_model(case, system32):
    """Return the steps up to the first failure. Remove from `case.opens` each call whose result is not defined."""
    # A `SitePackagesModel` is the files that the model can see: here no wheels, only these DLLs.
    site = SitePackagesModel([], loose=map(_read_file, case.files))
    path_variable = tuple(f"{case.root}/{folder}" for folder in _FOLDERS_ON_PATH)
    process = WindowsProcess(site, Machine("x86_64", path_variable, windows=True, system_folders=(str(system32),)))
    process.dll_directories.append(f"{case.root}/added")

    steps = []
    for call in list(case.opens):
        file = site.files.get(str(call.target))
        if file and process.loaded_as(file.name):
            case.opens.remove(call)  # which of two loaded copies a name means is not defined
            continue
        faults = process.open(file or call.target, winmode=call.winmode)
        steps.append(_PredictedStep(set(map(_outcome_in_wine, faults)), set(process.loaded)))
        if faults:
            break
        opened = process.loaded_as(file.name if file else call.target)
        if process.call_delay_imports(opened):
            steps.append(_PredictedStep({"delay-failed", "unbound"}, set(process.loaded)))
            break
        steps.append(_PredictedStep(set(), set(process.loaded)))
    return steps


def _outcome_in_wine(fault):
    """Return how Wine reports a fault. Wine treats a forwarder whose DLL is absent as a missing export."""
    if fault.kind == FaultKind.NO_SYMBOL:
        return "unbound"
    if fault.importer is None:
        return "not-found"
    # `importer` is the DLL that needs the absent one, and its `chain` the DLLs through which it was loaded. An `opener`
    # loaded a DLL at run time, and not by an import. Here only a forwarder does that.
    is_below_forwarder = any(ancestor.opener for ancestor in fault.importer.chain)
    is_forwarders_dll = fault.library not in fault.importer.file.binary.needs
    if is_below_forwarder or is_forwarders_dll:
        return "unbound"
    return "not-found"


def _read_file(path):
    with path.open("rb") as stream:
        return File(str(path), package="", member=path.name, binary=pe.read(stream))


def _run_in_wine(wine, cases, root):
    """Return for each case its steps, each as its outcome and the paths that are loaded afterwards or None."""
    requests = []
    for case in cases:
        opens = []
        for call in case.opens:
            target = wine.path(call.target) if isinstance(call.target, Path) else call.target
            opens.append((target, call.winmode))
        requests.append({"names": case.names, "opens": opens})
    (root / "cases.json").write_text(json.dumps(requests))
    # PATH is set from the start: for a forwarder that GetProcAddress meets, Wine ignores later changes.
    path_variable = ";".join(wine.path(root / folder) for folder in _FOLDERS_ON_PATH)
    done = wine.run(wine.interpreter, "-I", "-S", "-c", _PLAY_CASES, cwd=root, WINEPATH=path_variable)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def compare(wine, seeds, pool, root):
    """Assert that Wine and the model agree on each seed's case, and return the outcome of every step."""
    for folder in _FOLDERS:
        (root / folder).mkdir(parents=True, exist_ok=True)
    cases = [_lay_out_case(seed, pool, root, wine.system32) for seed in seeds]
    predictions = [_run_in_model(case, wine.system32) for case in cases]
    observations = _run_in_wine(wine, cases, root)

    outcomes = []
    for seed, predicted_steps, real_steps in zip(seeds, predictions, observations, strict=True):
        for predicted, (outcome, mapped) in zip(predicted_steps, real_steps, strict=True):
            assert outcome in _allowed_outcomes(predicted), (
                f"seed {seed}: Wine says {outcome}, the model {predicted.failures}"
            )
            if mapped is not None:
                assert _folders_and_names(mapped) == _folders_and_names(predicted.loaded_paths), f"seed {seed}"
            outcomes.append(outcome)
    for case in cases:
        for path in case.files:
            path.unlink()
    return outcomes


def _allowed_outcomes(predicted):
    if "not-found" in predicted.failures:  # Wine finds every DLL before it binds any
        return {"not-found"}
    return predicted.failures or {"loaded"}


def _folders_and_names(paths):
    """Return the last two parts of each path, which are the same in Wine's spelling and in the host's."""
    return {tuple(path.lower().replace("\\", "/").split("/")[-2:]) for path in paths}
