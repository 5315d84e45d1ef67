"""Tell how much one of a wheel's binaries matters, for the rules whose fault the simulated loader does not model.

A `LoadSimulation` is a simulated use of the wheel. An "attempt" in it is one load by Python code, and its `tier` says
whether the package's import makes it, makes it inside a `try`, or leaves it for later. "Variants" are builds of one
library for several CUDA versions, of which a package picks one at run time.

The simulation's `site` holds the installed binaries, each a `File` whose `member` is its path in its wheel. Those in
`site.own` are the wheel's, and `site.root` is the wheel itself. Its `script` is an outline of its Python code, made of
"steps".

An attempt is `certain` unless it is under a condition that cannot be decided. If it is `at_first_call`, its faults
show only when a function of its `target`, the loaded file, is called.

A wheel's `listing` has its name, version, requirements and file names.
"""

import fnmatch
from collections.abc import Iterable
from functools import cached_property

from cuwheel.importscan.script import StepKind
from cuwheel.loader import step_targets, variants
from cuwheel.loader.attempts import Attempt, LoadTier
from cuwheel.loader.process_model import Process
from cuwheel.loader.scopes import dependency_closure
from cuwheel.loader.simulation import LoadSimulation
from cuwheel.loader.site import File
from cuwheel.results import Severity


class BinaryImportance:
    """Sorts the binaries of one simulation."""

    def __init__(self, simulation: LoadSimulation) -> None:
        self._simulation = simulation
        self._site = simulation.site
        # The relevant attempts leave out the variants that the package would not pick.
        self._loads = [load for load in simulation.relevant_attempts if load.target and not load.at_first_call]

    def severity(self, file: File) -> Severity:
        """Return how grave it is that a file does not load: an error if the wheel is then useless, else a warning."""
        return Severity.ERROR if file in self._required else Severity.WARNING

    def is_in_python_process(self, file: File) -> bool:
        """Return whether Python is seen to load a file. Any other may be for a program, or for LD_PRELOAD."""
        return file in self._required or file in self._loaded_by_python

    @cached_property
    def python_processes(self) -> list[Process]:
        """Return the simulated processes, apart from those of the wheel's programs."""
        loads = [load for load in self._loads if load.target and not load.target.binary.executable]
        return list(dict.fromkeys(load.process for load in loads))

    @cached_property
    def _required(self) -> set[File]:
        """Return what the import loads. If that is nothing of the wheel's, add what every later load needs."""
        # No single variant is required, since the package may pick another.
        with_variants = {file for group in variants.group_by_family(self._site.own) if group[1:] for file in group}
        loads = [load for load in self._loads if not self._is_stated_optional(load)]
        required = _files_loaded_by(load for load in loads if load.tier == LoadTier.IMPORTED and load.certain)
        own_loads = [load for load in loads if load.target and self._site.is_own(load.target)]
        if own_loads and all(load.tier == LoadTier.ON_DEMAND for load in own_loads):
            required |= set.intersection(*map(self._files_needed_for, own_loads))
        return required - with_variants

    @cached_property
    def _loaded_by_python(self) -> set[File]:
        script = self._site.root.script
        named = {
            file for file in self._site.own if file.member in script.extensions.values() and file.is_extension_module
        }
        # `function_steps` are in functions that no import calls. An OPEN step loads a library, as ctypes does.
        for step in (*script.steps, *script.function_steps):
            if step.kind == StepKind.OPEN:
                named.update(step_targets.find_files(step, self._site.root.listing.name, self._site))
        return _files_loaded_by(load for load in self._loads if load.tier != LoadTier.ON_DEMAND or load.target in named)

    def _files_needed_for(self, load: Attempt) -> set[File]:
        """Return what a load brings in, and the wheel's files that those need and the loader does not find."""
        files = _files_loaded_by([load])
        needs = {name for file in files for name in file.binary.needs}
        return files | {file for file in self._site.own if file.name in needs}

    def _is_stated_optional(self, load: Attempt) -> bool:
        member = load.target.member if load.target else ""
        return any(fnmatch.fnmatchcase(member, pattern) for pattern in self._simulation.hints.optional)  # --optional


def _files_loaded_by(loads: Iterable[Attempt]) -> set[File]:
    files: set[File] = set()
    for load in loads:
        if load.target and load.target not in files and load.target.path in load.process.loaded:
            target = load.process.loaded[load.target.path]
            files.update(loaded.file for loaded in dependency_closure(target, load.process))
    return files
