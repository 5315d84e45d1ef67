"""Fetch the headers of each release, read them, and write one file for each library."""

import json
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet

from abi_catalog.headers import Facts
from cuwheel import config
from cuwheel.catalog import libraries, releases, wrapping
from cuwheel.catalog.tables import DATA
from cuwheel.deps.release import Release
from cuwheel.deps.resolver import Resolver
from cuwheel.deps.store import WheelStore
from cuwheel.remote.http import RemoteFile
from cuwheel.remote.urls import local_path
from cuwheel.util.threads import in_parallel
from cuwheel.wheel.target import Target

store = WheelStore(config.load({}).index_options)
resolver = Resolver(store, Target.chosen("manylinux_2_39_x86_64"))
# The packages that hold what a library's header includes.
_INCLUDED = ("nvidia-cuda-runtime", "nvidia-cuda-nvcc", "nvidia-cuda-crt")


def offered(base: str, major: int) -> list[Release]:
    name = f"{base}-cu{major}" if major < libraries.FIRST_WITHOUT_SUFFIX else base
    found = resolver.releases(name, SpecifierSet(">=10"))
    return [one for one in found if releases.package_major(name, str(one.version)) in (major, None)]


def extract(release: Release, folder: Path) -> None:
    with zipfile.ZipFile(local_path(release.location) or RemoteFile(store.client, release.location)) as archive:
        for member in archive.infolist():
            name = member.filename.partition("/include/")[2]
            if name and not member.is_dir() and ".." not in name and "/nvvm/" not in member.filename:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(archive.read(member))


def read_release(major: int, end: int) -> Iterator[tuple[str, Release, Facts]]:
    """`end` is 0 for the major's first release, and -1 for its latest."""
    present = [library for library in wrapping.wrappable().values() if major in library.sonames]
    chosen = {library.name: offered(library.component.base, major)[end] for library in present}
    included = [found[end] for base in _INCLUDED if (found := offered(base, major))]
    included += offered("nvidia-cuda-cccl", major)[-1:]  # early packages lack <nv/target>
    with store.cache.scratch() as folder:
        in_parallel(lambda release: extract(release, folder), {*chosen.values(), *included})
        for library in present:
            print(f"CUDA {major}: {library.name} from {chosen[library.name]}", file=sys.stderr)
            facts = Facts()
            for unit in library.headers:
                facts.read(unit, folder, library.prefix)
            yield library.name, chosen[library.name], facts


def merged(read: list[tuple[int, Release, Facts]]) -> dict[str, Any]:
    """Each fact once, with the releases in which it holds as a string of their positions."""
    tables: dict[str, dict[str, dict[str, str]]] = {"functions": {}, "structs": {}, "enumerators": {}}
    for position, (_, _, facts) in enumerate(read):
        values = {f"{enum}.{name}": str(value) for enum, pairs in facts.enums.items() for name, value in pairs.items()}
        for table, entries in zip(tables.values(), (facts.functions, facts.structs, values), strict=True):
            for name, fact in entries.items():
                table.setdefault(name, {}).setdefault(fact, "")
                table[name][fact] += chr(ord("a") + position)
    names = {
        chr(ord("a") + position): {"major": major, "package": release.name, "version": str(release.version)}
        for position, (major, release, _) in enumerate(read)
    }
    return {"releases": names, **tables}


def write(path: Path, catalog: dict[str, Any]) -> None:
    """One entry on a line, so that a new release gives a readable diff."""
    sections = (
        f'"{title}":{{\n'
        + ",\n".join(f'"{key}":{json.dumps(table[key], separators=(",", ":"))}' for key in sorted(table))
        + "\n}"
        for title, table in catalog.items()
    )
    path.parent.mkdir(exist_ok=True)
    path.write_text("{" + ",\n".join(sections) + "}\n", "utf-8")


def main() -> None:
    read: dict[str, list[tuple[int, Release, Facts]]] = {}
    for major in wrapping.majors():
        for end in (0, -1):
            for name, release, facts in read_release(major, end):
                read.setdefault(name, []).append((major, release, facts))
    for name, entries in read.items():
        write(Path(sys.argv[1] if sys.argv[1:] else DATA / "abi", f"{name}.json"), merged(entries))


main()
