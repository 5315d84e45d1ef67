"""Write the ABI catalog: a JSON file for each CUDA library, made from the headers in its wheels.

For each CUDA major (12 and 13, say), the library's first and latest release are read. Each release gets a letter. A
fact is a function's prototype, a struct's layout or an enum's value, and is stored once with the letters of the
releases that have it. Only the libraries that `cuwheel wrap` supports (the wrappable ones) are read.

A `Release` is one wheel file, and a `WheelStore` gives the package indexes and the cache. A library's `component` is
the set of libraries that share its package, as cuBLAS and cuBLASLt do.
"""

import json
import string
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from packaging.specifiers import SpecifierSet

from abi_catalog.headers import Declarations
from cuwheel import config
from cuwheel.catalog import libraries, releases, wrapping
from cuwheel.catalog.tables import DATA_FOLDER
from cuwheel.deps.release import Release
from cuwheel.deps.resolver import Resolver
from cuwheel.deps.store import WheelStore
from cuwheel.remote.remote_file import RemoteFile
from cuwheel.remote.urls import local_path
from cuwheel.util.threads import in_parallel
from cuwheel.wheel.target import Target

_PLATFORM = "manylinux_2_39_x86_64"
_INCLUDED_PACKAGES = ("nvidia-cuda-runtime", "nvidia-cuda-nvcc", "nvidia-cuda-crt")  # whose headers the others include
# The two releases of each major that are read, as indexes into a list of them.
_FIRST = 0
_LATEST = -1


class ReleaseHeaders(NamedTuple):
    """What the headers of one release of a library declare."""

    library: str
    major: int
    release: Release
    declarations: Declarations


def main() -> None:
    """Write the catalog into the folder that the command line names, or else into cuwheel's own data."""
    output_folder = DATA_FOLDER / "abi"
    if len(sys.argv) > 1:
        output_folder = Path(sys.argv[1])
    store = WheelStore(config.load({}).package_source_options)
    resolver = Resolver(store, Target.from_options(_PLATFORM))

    headers_by_library: dict[str, list[ReleaseHeaders]] = {}
    for major in wrapping.known_majors():
        for position in (_FIRST, _LATEST):
            for headers in _read_libraries(major, position, store, resolver):
                headers_by_library.setdefault(headers.library, []).append(headers)
    for library, of_each_release in headers_by_library.items():
        _write_catalog(output_folder / f"{library}.json", _merge_releases(of_each_release))


def _read_libraries(major: int, position: int, store: WheelStore, resolver: Resolver) -> Iterator[ReleaseHeaders]:
    """Yield the headers of each wrappable library, from the release at this position among those of a major."""
    # `sonames` has a key for each major that has the library.
    present = [library for library in wrapping.wrappable_libraries().values() if major in library.sonames]
    release_by_library = {
        library.name: _list_releases(library.component.base_package, major, resolver)[position] for library in present
    }
    to_extract = set(release_by_library.values())
    for package in _INCLUDED_PACKAGES:
        offered = _list_releases(package, major, resolver)
        if offered:
            to_extract.add(offered[position])
    to_extract.update(_list_releases("nvidia-cuda-cccl", major, resolver)[_LATEST:])  # early CCCL lacks <nv/target>

    with store.cache.scratch() as include_folder:
        in_parallel(lambda release: _extract_headers(release, include_folder, store), to_extract)
        for library in present:
            release = release_by_library[library.name]
            print(f"CUDA {major}: {library.name} from {release}", file=sys.stderr)
            declarations = Declarations()
            # Each list of headers is one translation unit. `prefix` matches the start of the library's function names.
            for header_names in library.headers:
                declarations.read(header_names, include_folder, library.prefix)
            yield ReleaseHeaders(library.name, major, release, declarations)


def _list_releases(base_name: str, major: int, resolver: Resolver) -> list[Release]:
    """Return a package's releases for a major, oldest first. `base_name` is its name without a suffix like `-cu12`."""
    package = base_name
    if major < libraries.FIRST_MAJOR_WITHOUT_SUFFIX:
        package += f"-cu{major}"
    offered = resolver.releases(package, SpecifierSet(">=10"))  # lower versions are placeholders
    # `package_major` is None for a package that it does not know as one of NVIDIA's components.
    return [release for release in offered if releases.package_major(package, str(release.version)) in (major, None)]


def _extract_headers(release: Release, include_folder: Path, store: WheelStore) -> None:
    """Copy what a wheel has under `include/` into a folder, and download nothing else of it."""
    wheel_file = local_path(release.location) or RemoteFile(store.client, release.location)
    with zipfile.ZipFile(wheel_file) as archive:
        for member in archive.infolist():
            header_name = member.filename.partition("/include/")[2]
            if not header_name or member.is_dir() or ".." in header_name or "/nvvm/" in member.filename:
                continue
            path = include_folder / header_name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.read(member))


def _merge_releases(of_each_release: list[ReleaseHeaders]) -> dict[str, Any]:
    """Return one library's catalog: a table of its releases, and three tables of name -> fact -> letters."""
    catalog: dict[str, Any] = {"releases": {}, "functions": {}, "structs": {}, "enumerators": {}}
    for letter, headers in zip(string.ascii_lowercase, of_each_release, strict=False):
        release = headers.release
        catalog["releases"][letter] = {"major": headers.major, "package": release.name, "version": str(release.version)}
        _add_facts(catalog["functions"], headers.declarations.functions, letter)
        _add_facts(catalog["structs"], headers.declarations.structs, letter)
        for enum, values in headers.declarations.enums.items():
            _add_facts(catalog["enumerators"], {f"{enum}.{name}": str(value) for name, value in values.items()}, letter)
    return catalog


def _add_facts(table: dict[str, dict[str, str]], facts_by_name: dict[str, str], letter: str) -> None:
    """Note in a table that these facts hold in the release with this letter."""
    for name, fact in facts_by_name.items():
        letters_by_fact = table.setdefault(name, {})
        letters_by_fact[fact] = letters_by_fact.get(fact, "") + letter


def _write_catalog(path: Path, catalog: dict[str, Any]) -> None:
    """Write a catalog as JSON with one entry on a line, so that a new release gives a readable diff."""
    sections = []
    for title, table in catalog.items():
        entries = [f'"{name}":{json.dumps(table[name], separators=(",", ":"))}' for name in sorted(table)]
        sections.append(f'"{title}":{{\n' + ",\n".join(entries) + "\n}")
    path.parent.mkdir(exist_ok=True)
    path.write_text("{" + ",\n".join(sections) + "}\n", "utf-8")


if __name__ == "__main__":
    main()
