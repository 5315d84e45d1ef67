"""`cuwheel toolkit install`: a CUDA toolkit in the cache, without root."""

import json
import platform
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from cuwheel import records
from cuwheel.cache import digest
from cuwheel.catalog import libraries, numbers
from cuwheel.config import Settings
from cuwheel.deps.store import Store
from cuwheel.errors import InputError, MachineError
from cuwheel.files import locked
from cuwheel.results import Result, Toolkit
from cuwheel.toolkit import layout, pypi

_MANIFEST = "cuwheel-toolkit.json"


def install(version: str, components: Iterable[str], settings: Settings, result: Result) -> Toolkit:
    with result.step("toolkit") as step:
        version = _parse(version)
        if sys.platform != "linux":
            raise MachineError("toolkits can be installed on Linux only")
        wanted = sorted({*pypi.COMPILER, *(component.lower() for component in components)})
        shelf = settings.cache.root / "toolkits" / platform.machine()
        # `13` and `latest` ask what is newest. A named release that is here already needs no network.
        cached = _cached(shelf, version, wanted) if "." in version or settings.no_index else None
        result.toolkit = cached or _fetch(shelf, version, wanted, Store(settings))
        step.reason = f"CUDA {result.toolkit.version} from {'the cache' if cached else 'PyPI'}"
    return result.toolkit


def _parse(text: str) -> str:
    """The version's leading numbers, or nothing for the latest."""
    version = text.strip().lower().removeprefix("v")
    if version == "latest":
        return ""
    if not re.fullmatch(r"[0-9]+(\.[0-9]+){0,2}", version):
        raise InputError(f"{text!r} is not a CUDA version; give one such as 13, 13.0, 13.0.2 or latest")
    if numbers(version)[0] < libraries.FIRST_WITHOUT_SUFFIX:
        raise InputError(
            f"CUDA {version} cannot be installed: NVIDIA's PyPI packages hold a compiler only from CUDA 13 on"
        )
    return version


def _installed(shelf: Path) -> Iterator[Toolkit]:
    for manifest in sorted(shelf.glob(f"*/{_MANIFEST}")):
        try:
            yield replace(records.load(Toolkit, json.loads(manifest.read_bytes())), root=str(manifest.parent))
        except (ValueError, TypeError, AttributeError):
            continue


def _cached(shelf: Path, version: str, components: list[str]) -> Toolkit | None:
    prefix = numbers(version)
    fitting = (
        one
        for one in _installed(shelf)
        if numbers(one.version)[: len(prefix)] == prefix and one.components.keys() >= set(components)
    )
    return max(fitting, key=lambda one: numbers(one.version), default=None)


def _fetch(shelf: Path, version: str, components: list[str], store: Store) -> Toolkit:
    releases = pypi.resolve(version, components, store)
    exact = ".".join(map(str, (*releases[pypi.META].version.release, 0, 0)[:3]))
    parts = {name: str(release.version) for name, release in sorted(releases.items()) if name != pypi.META}
    root = shelf / f"{exact}-{digest(parts)[:8]}"
    toolkit = Toolkit(exact, str(root), "pypi", parts)
    with locked(root.with_name(f"{root.name}.lock")):
        if toolkit not in _installed(shelf):
            with store.cache.scratch() as scratch:
                tree = pypi.unpack(releases, scratch, store)
                layout.complete(tree)
                (tree / _MANIFEST).write_text(json.dumps(records.dump(replace(toolkit, root="")), indent=2))
                if root.exists():  # damaged; it goes with the scratch folder
                    root.rename(scratch / "damaged")
                tree.rename(root)
    return toolkit
