"""Ask conda-forge, or a mirror of it, through rattler."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from cuwheel.config.index_options import IndexOptions
from cuwheel.errors import MachineError
from cuwheel.remote.uv import UnresolvableError
from cuwheel.util import optional_deps
from cuwheel.util.redaction import redact
from cuwheel.wheel.target import Target

if TYPE_CHECKING:
    from rattler import RepoDataRecord

T = TypeVar("T")
_SUBDIRS = {("linux", "x86_64"): "linux-64", ("linux", "aarch64"): "linux-aarch64", ("windows", "x86_64"): "win-64"}


class Channel:
    def __init__(self, options: IndexOptions, target: Target) -> None:
        if options.no_index and not options.conda_channel:
            raise MachineError("--no-index keeps conda-forge from being asked")
        optional_deps.require("rattler", "py-rattler")
        import rattler

        self.cache = options.cache.root / "conda"
        self.subdir = _SUBDIRS.get((target.system, target.machine), "win-arm64")
        self.platforms: list[Any] = [self.subdir, "noarch"]
        name = options.conda_channel or "conda-forge"
        self.channel = self._guarded(
            lambda: rattler.Channel(Path(name).absolute().as_uri() if os.path.isdir(name) else name)
        )
        self.gateway = rattler.Gateway(cache_dir=self.cache / "repodata")
        systems = (
            {"__win": "10"}
            if target.system == "windows"
            else {"__unix": "0", "__linux": "6", "__glibc": f"2.{target.glibc}"}
        )
        self.virtual = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(key), rattler.Version(version), rattler.package.BuildString("0")
            )
            for key, version in systems.items()
        ]

    def url(self, path: str) -> str:
        return f"{self.channel.base_url.rstrip('/')}/{path}"

    def records(self, names: Iterable[str]) -> "list[RepoDataRecord]":
        found = self._wait(self.gateway.query([self.channel], self.platforms, list(names), recursive=False))
        return [record for records in found for record in records]

    def solve(self, specs: Sequence[str], constraints: Sequence[str] = ()) -> "list[RepoDataRecord]":
        import rattler

        options: dict[str, Any] = {
            "gateway": self.gateway,
            "platforms": self.platforms,
            "virtual_packages": self.virtual,
        }
        return self._wait(rattler.solve([self.channel], specs, constraints=constraints, **options))

    def install(self, specs: Sequence[str], prefix: Path) -> None:
        """An environment for this machine. No package's own script is run."""
        import rattler

        self.virtual = [one.into_generic() for one in rattler.VirtualPackage.detect()]
        records = self.solve(specs)
        self._wait(
            rattler.install(records, prefix, self.cache / "packages", execute_link_scripts=False, show_progress=False)
        )

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return self._guarded(lambda: asyncio.run(work))

    @staticmethod
    def _guarded(work: Callable[[], T]) -> T:
        """rattler's errors have no common class."""
        try:
            return work()
        except Exception as error:
            if not type(error).__module__.startswith("rattler") and not isinstance(error, RuntimeError | ValueError):
                raise
            lines = redact(str(error)).strip().splitlines() or [type(error).__name__]
            if type(error).__name__ == "SolverError":
                raise UnresolvableError(
                    lines[0].partition("because of: ")[2].partition(" because ")[0] or lines[0]
                ) from None
            raise MachineError(": ".join(dict.fromkeys((lines[0], lines[-1].removeprefix("Caused by: "))))) from None
