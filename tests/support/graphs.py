"""Run a random graph of ELF libraries through the real ld.so and through the model, and compare the two.

The model is cuwheel's simulation of ld.so, which reports each reason for a failed load as a fault.

A "case", from `graph_cases`, is some libraries on the disk, a value of LD_LIBRARY_PATH, and a few dlopen calls.

In the model, a `SitePackagesModel` holds the binaries on the disk, and its `loose` files belong to no package. A call's
`caller` is the library that makes it. A `linker` builds the case's libraries under `root`, and the program that opens
them.
"""

import os
import re
import subprocess

from cuwheel.binary import elf
from cuwheel.catalog.versions import version_tuple
from cuwheel.loader.glibc import GlibcProcess
from cuwheel.loader.records import FaultKind, Machine
from cuwheel.loader.site import File, SitePackagesModel
from tests.support.graph_cases import CaseGenerator

_ABORT = ("abort",)  # ld.so ends the process, when an assertion in its function `check_match` fails
_FIRST_GLIBC_THAT_DOES_NOT_ABORT = (2, 41)
_THIS_GLIBC = version_tuple(os.confstr("CS_GNU_LIBC_VERSION").split()[1])


def _run_with_ld_so(case, program, root):
    """Return for each call its failure or None, and the files that are mapped afterwards, in order."""
    env = {}
    if case.library_path:
        env["LD_LIBRARY_PATH"] = ":".join(case.library_path)
    arguments = [word for call in case.calls for word in call]
    done = subprocess.run([program, *arguments], env=env, capture_output=True, text=True, check=False)
    results = []
    for line in done.stdout.splitlines():
        error, *mapped = line.split("\t")
        mapped_in_case = [os.path.normpath(path) for path in mapped if path.startswith(str(root))]
        results.append((_parse_dlerror(error), mapped_in_case))
    if done.returncode:
        assert "check_match" in done.stderr, done.stderr
        results.append((_ABORT, None))
    return results


def _parse_dlerror(error):
    """Return a failure as a tuple of its kind and what it names, or None for no error."""
    if match := re.fullmatch(r"(?P<library>.+?): cannot open shared object file.*", error):
        return FaultKind.NOT_FOUND, os.path.basename(match["library"])
    if match := re.fullmatch(r".+: version `(?P<version>\w+)' not found \(required by (?P<importer>.+)\)", error):
        return FaultKind.NO_VERSION, os.path.normpath(match["importer"]), match["version"]
    if match := re.fullmatch(r"(?P<importer>.+): undefined symbol: (?P<symbol>\w+).*", error):
        return FaultKind.NO_SYMBOL, os.path.normpath(match["importer"]), match["symbol"]
    assert not error, error
    return None


def _run_in_model(case):
    """Return for each call the failures that ld.so may report first, and the files that are mapped afterwards."""
    site = SitePackagesModel([], loose=map(_read_file, case.files))
    process = GlibcProcess(site, Machine("x86_64", tuple(case.library_path)))
    results = []
    for call in case.calls:
        fork = process.fork()
        target = site.files.get(call.name, call.name)
        faults = fork.open(target, fork.loaded.get(call.caller), rtld_global=call.mode == "global")
        if not faults:  # a dlopen that fails unloads all that it loaded
            process = fork
        results.append((_possible_first_failures(faults), list(process.loaded)))
    return results


def _read_file(path):
    with path.open("rb") as stream:
        return File(str(path), package="", member=path.name, binary=elf.read(stream))


def _possible_first_failures(faults):
    """Return what ld.so may report. It finds libraries and checks versions in a fixed order, and symbols in any."""
    if not faults:
        return set()
    first = faults[0]
    if first.kind == FaultKind.NOT_FOUND:
        return {(FaultKind.NOT_FOUND, os.path.basename(first.library))}
    if first.kind == FaultKind.NO_VERSION:
        return {(FaultKind.NO_VERSION, first.importer.file.path, first.symbols[0])}
    failures = set()
    for fault in faults:
        if fault.kind == FaultKind.NO_SYMBOL:
            failures.update((FaultKind.NO_SYMBOL, fault.importer.file.path, symbol) for symbol in fault.symbols)
        else:
            failures.add(_ABORT)
    return failures


def compare(seed, linker, root):
    """Assert that ld.so and the model agree on a seed's case. Return "loaded" or the kind of failure for each call."""
    case = CaseGenerator(seed, linker, root).generate()
    real_results = _run_with_ld_so(case, linker.dlopen_program, root)
    outcomes = []
    for (failure, mapped), (predicted, loaded) in zip(real_results, _run_in_model(case), strict=False):
        if predicted == {_ABORT} and failure is None and _THIS_GLIBC >= _FIRST_GLIBC_THAT_DOES_NOT_ABORT:
            break
        disagreement = f"seed {seed}: ld.so says {failure}, the model {predicted}"
        if failure:
            assert failure in predicted, disagreement
            outcomes.append(failure[0])
        else:
            assert not predicted, disagreement
            outcomes.append("loaded")
        assert mapped in (loaded, None), f"seed {seed}"
    return outcomes
