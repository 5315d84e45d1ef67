"""Choose the dependencies that affect how a wheel loads, so that only those are downloaded and read.

A dependency is relevant if it holds a needed library, or if it is imported and depends on a package that holds one.
Reading a dependency may show that more libraries are needed, so the search runs in rounds until nothing is new.

A wheel's listing is its file names and requirements, which are cheap to get. Its facts need a download, and add its
binaries and its `script`: the steps, such as imports and library loads, that its Python code takes.

An `Environment` is the wheel being checked, its `root`, with the dependencies that were resolved for it. A host is a
package that users install beside the wheel although it is not required, such as torch.

A component is one part of the CUDA toolkit, such as cublas.

`wrapped` has a record for each CUDA library that `cuwheel wrap` has made a wheel open at its first call.
"""

import posixpath
from collections.abc import Iterable, Iterator

from cuwheel.binary import pe
from cuwheel.binary.facts import Binary
from cuwheel.catalog import libraries, platforms
from cuwheel.deps.environment import Environment
from cuwheel.deps.release import Release
from cuwheel.importscan import script
from cuwheel.util.threads import in_parallel
from cuwheel.wheel.facts import WheelFacts

_DOWNLOAD_THREADS = 2


def read_relevant_dependencies(
    environment: Environment, stated: Iterable[str] = (), imported_too: bool = False
) -> dict[str, WheelFacts]:
    """Return the facts of each dependency that may provide a needed library, or whose import may load one.

    `stated` are modules and libraries that the settings name. With `imported_too`, every dependency that is imported
    and has a binary counts as well.
    """
    search = _Search(environment, list(stated), imported_too)
    while search.run_round():
        pass
    return search.facts


class _LibraryNames:
    """A set of libraries' file names. An NVIDIA library also matches its other versions and renamed copies."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names: set[str] = set()
        self._keys: set[str] = set()
        self.add(names)

    def add(self, names: Iterable[str]) -> None:
        for name in set(names) - self.names:
            self.names.add(name)
            self._keys.add(_matching_key(name))

    def __contains__(self, path: str) -> bool:
        return _matching_key(path.rpartition("/")[2]) in self._keys


class _Search:
    """The state of the search: what is needed and imported so far, and the dependencies that have been read."""

    def __init__(self, environment: Environment, stated: list[str], imported_too: bool) -> None:
        self.facts: dict[str, WheelFacts] = {}
        self._environment = environment
        # Every library that is imported shares the static TLS block, so they all matter if the wheel takes much of it.
        static_tls = sum(binary.tls_size for binary in environment.root.binaries.values() if binary.static_tls)
        self._imported_too = imported_too or static_tls > platforms.LARGE_SHARE_OF_STATIC_TLS
        self._needed = _LibraryNames(_libraries_loaded_by(environment.root))
        self._needed.add(name for name in stated if ".so" in name or ".dll" in name.lower())
        self._linked_names = {name for binary in environment.root.binaries.values() for name in binary.needs}
        self._imported_modules = _modules_imported_by(environment.root)
        self._imported_modules |= {name.partition(".")[0] for name in stated}

    def run_round(self) -> bool:
        """Read the dependencies that are known to matter, and note what they need. Return whether anything is new."""
        counts_before = self._counts()
        listings = self._environment.listings
        imported = {name for name, listing in listings.items() if listing.top_level & self._imported_modules}
        imported.update(self._environment.host_names)
        # Whoever loads one of the wheel's binaries may first import the packages whose libraries it links.
        imported.update(name for name, listing in listings.items() if any(map(self._is_linked, listing.libraries)))
        to_read = self._choose_unread(imported) or self._guess_unlisted()
        releases = [self._environment.releases[name] for name in to_read]
        wheels = in_parallel(self._environment.resolver.facts, releases, _DOWNLOAD_THREADS)
        for name, wheel in zip(to_read, wheels, strict=True):
            self.facts[name] = wheel
            listings[name] = wheel.listing
        for name, wheel in self.facts.items():
            # Of NVIDIA's own packages, such as nvidia-cublas-cu12, only the binaries that something needs count.
            is_nvidia_package = libraries.component_of(name) is not None
            if name in imported and not is_nvidia_package:
                self._needed.add(_libraries_loaded_by(wheel))
                self._imported_modules |= _modules_imported_by(wheel)
            needed_binaries = [binary for member, binary in wheel.binaries.items() if member in self._needed]
            for binary in needed_binaries:
                self._needed.add(_libraries_needed_by(binary))
        return bool(to_read) or self._counts() != counts_before

    def _is_linked(self, member: str) -> bool:
        """Return whether one of the wheel's own binaries names this library of a dependency."""
        return posixpath.basename(member) in self._linked_names

    def _counts(self) -> tuple[int, int]:
        return len(self._needed.names), len(self._imported_modules)

    def _choose_unread(self, imported: set[str]) -> list[str]:
        """Return the dependencies that matter, going by their file names, and that have not been read.

        `imported` are the names of the dependencies whose modules are known to be imported.
        """
        listings = self._environment.listings
        holders = []
        for name, listing in listings.items():
            if any(member in self._needed for member in listing.libraries):
                holders.append(name)
        chosen = [name for name in self._environment.with_dependents(holders) if name in holders or name in imported]
        chosen += self._environment.host_names
        if self._imported_too:
            chosen += sorted(name for name in imported if name in listings and listings[name].libraries)
        return [name for name in dict.fromkeys(chosen) if name not in self.facts]

    def _guess_unlisted(self) -> list[str]:
        """If a library is still lacking, return the likeliest of the dependencies whose file names are unknown."""
        environment = self._environment
        unlisted = [release for name, release in environment.releases.items() if name not in environment.listings]
        if not unlisted:
            return []
        present = _LibraryNames()
        for listing in (environment.root.listing, *environment.listings.values()):
            present.add(member.rpartition("/")[2] for member in listing.libraries)
        # The Visual C++ runtime, the "redistributable", usually comes from the system, so it is worth no guess.
        lacking = [
            name for name in self._needed.names if name not in present and not platforms.is_redistributable(name)
        ]
        if not lacking:
            return []
        stems = [name.lower().removeprefix("lib").partition(".")[0] for name in lacking]

        def likelihood(release: Release) -> tuple[bool, bool]:
            is_named_alike = any(stem in release.name for stem in stems)
            is_for_one_platform = not release.filename.endswith("-any.whl")
            return is_named_alike, is_for_one_platform

        return [max(unlisted, key=likelihood).name]


def _matching_key(filename: str) -> str:
    """Return what two file names must share to count as one library."""
    if library := libraries.identify(filename):
        return library.name
    if platforms.is_openmp_runtime(filename):  # two of these clash, whatever their names
        return "OpenMP"
    if filename.lower().endswith(pe.SUFFIXES):
        return filename.lower()
    return filename


def _modules_imported_by(wheel: WheelFacts) -> set[str]:
    """Return the top-level modules that a wheel's Python code imports, at once or within a function."""
    imports = [
        step for step in (*wheel.script.steps, *wheel.script.function_steps) if step.kind == script.StepKind.IMPORT
    ]
    return {step.names[0].partition(".")[0] for step in imports}


def _libraries_loaded_by(wheel: WheelFacts) -> Iterator[str]:
    """Yield the libraries that a wheel's binaries need, and the NVIDIA libraries that it opens at run time.

    They are opened by its Python code or by a wrapper, the small library that `cuwheel wrap` adds to load CUDA.
    """
    for binary in wheel.binaries.values():
        yield from _libraries_needed_by(binary)
    for wrapper in wheel.wrapped:
        yield from wrapper.sonames_by_major.values()
    for step in wheel.script.steps:
        # dlopen by a path, or by a bare name.
        if step.kind in (script.StepKind.OPEN, script.StepKind.SEARCH):
            yield from filter(libraries.identify, step.names)
    for step in (*wheel.script.steps, *wheel.script.function_steps):
        # FIND is a load through NVIDIA's Python package cuda-pathfinder, which locates a library by a name like
        # `nvrtc`. A step is `certain` unless it is under a condition that cannot be decided.
        if step.kind == script.StepKind.FIND and step.certain:
            yield from filter(libraries.identify, (f"lib{name}.so" for name in step.names))


def _libraries_needed_by(binary: Binary) -> Iterator[str]:
    """Yield the libraries that a binary links or must open, apart from those that every system has."""
    for name in binary.all_needs:
        if not platforms.is_system(name) or platforms.is_redistributable(name):
            yield posixpath.basename(name)
    # `linked_as` is a DLL's own name, and `mentions` are the names of libraries among the binary's strings.
    yield from libraries.opened_by(binary.soname or binary.linked_as, binary.version_definitions, binary.mentions)
