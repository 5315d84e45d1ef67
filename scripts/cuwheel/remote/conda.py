"""Query, solve and install from conda-forge, or a mirror of it, through rattler.

A channel that cannot be asked or used is a MachineError: the environment failed, and not the user's wheel.
"""

import asyncio
import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cuwheel.config.package_source_options import PackageSourceOptions
from cuwheel.errors import MachineError
from cuwheel.remote.download import DownloadProgress, DownloadSource, download, hash_mismatch_error
from cuwheel.remote.http import HttpClient
from cuwheel.remote.urls import local_path
from cuwheel.remote.uv import UnresolvableError
from cuwheel.storage.files import remove_tree, sha256_of
from cuwheel.util import optional_deps
from cuwheel.util.redaction import redact
from cuwheel.wheel.target import Target

if TYPE_CHECKING:
    from rattler import GenericVirtualPackage, RepoDataRecord

# conda calls a platform's part of a channel a subdir.
_SUBDIRS = {("linux", "x86_64"): "linux-64", ("linux", "aarch64"): "linux-aarch64", ("windows", "x86_64"): "win-64"}


def subdir_of(target: Target) -> str:
    """Return conda's name for a machine's platform."""
    return _SUBDIRS.get((target.system, target.machine), "win-arm64")  # the only other platform


class Channel:
    """A conda channel, as the machine `target` sees it."""

    def __init__(self, options: PackageSourceOptions, target: Target) -> None:
        if options.no_index and not options.conda_channel:
            raise MachineError("--no-index keeps conda-forge from being asked")
        # This makes the module importable, by installing its package if need be.
        optional_deps.require("rattler", "py-rattler")
        import rattler

        self.subdir = subdir_of(target)
        self._subdirs: list[Any] = [self.subdir, "noarch"]
        self.cache = options.cache.root / "conda"
        name = options.conda_channel or "conda-forge"
        if os.path.isdir(name):
            name = Path(name).absolute().as_uri()
        with _translating_errors():
            self._channel = rattler.Channel(name)
        self._gateway = rattler.Gateway(cache_dir=self.cache / "repodata")
        self._virtual_packages = _virtual_packages_of(target)

    def url(self, path: str) -> str:
        """Return the URL of a file in the channel."""
        return f"{self._channel.base_url.rstrip('/')}/{path}"

    def records(self, names: Iterable[str]) -> "list[RepoDataRecord]":
        """Return every build of these packages."""
        with _translating_errors():
            by_subdir = asyncio.run(self._gateway.query([self._channel], self._subdirs, list(names), recursive=False))
        return [record for records in by_subdir for record in records]

    def solve(self, specs: Sequence[str], constraints: Sequence[str] = ()) -> "list[RepoDataRecord]":
        """Return the packages of an environment that meets the specs. Raise UnresolvableError if there is none."""
        return self._solve_for(self._virtual_packages, specs, constraints)

    def _solve_for(
        self, virtual_packages: "Sequence[GenericVirtualPackage]", specs: Sequence[str], constraints: Sequence[str] = ()
    ) -> "list[RepoDataRecord]":
        import rattler

        with _translating_errors():
            solving = rattler.solve(
                [self._channel],
                specs,
                constraints=constraints,
                gateway=self._gateway,
                platforms=self._subdirs,
                virtual_packages=virtual_packages,
            )
            return asyncio.run(solving)

    def install(self, specs: Sequence[str], prefix: Path) -> None:
        """Make an environment at `prefix`. No install script of a package is run.

        The packages are those of the target's platform, chosen for this machine's own virtual packages, such as its
        glibc, since they are to run here.
        """
        import rattler

        this_machine = [package.into_generic() for package in rattler.VirtualPackage.detect()]
        records = self._solve_for(this_machine, specs)
        package_cache = self.cache / "packages"
        with _translating_errors():
            asyncio.run(
                rattler.install(records, prefix, package_cache, execute_link_scripts=False, show_progress=False)
            )

    def unpack(self, sha256_by_file: Mapping[str, str], prefix: Path, client: HttpClient) -> None:
        """Unpack exactly these packages into `prefix`, with no need for the channel's index.

        No path in their files is rewritten, so this suits only programs that can run from any folder.
        """
        from rattler.package_streaming import extract

        prefix.mkdir(parents=True, exist_ok=True)
        for filename, sha256 in sha256_by_file.items():
            url = self.url(f"{self.subdir}/{filename}")
            archive = prefix / filename
            if path := local_path(url):
                shutil.copyfile(path, archive)
                if (actual := sha256_of(archive)) != sha256:
                    raise hash_mismatch_error(filename, actual, sha256)
            else:
                download(DownloadSource(filename, url, sha256), archive, client, DownloadProgress())
            with _translating_errors():
                extract(archive, prefix / "unpacked")
            shutil.copytree(prefix / "unpacked", prefix, symlinks=True, dirs_exist_ok=True)
            remove_tree(prefix / "unpacked")
            archive.unlink()


def _virtual_packages_of(target: Target) -> "list[GenericVirtualPackage]":
    """Return the virtual packages by which conda describes a machine's system and glibc."""
    import rattler

    versions = {"__unix": "0", "__linux": "6", "__glibc": f"2.{target.glibc}"}
    if target.system == "windows":
        versions = {"__win": "10"}
    build = rattler.package.BuildString("0")
    return [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), build)
        for name, version in versions.items()
    ]


@contextlib.contextmanager
def _translating_errors() -> Iterator[None]:
    """Turn rattler's errors, which have no common class and are long, into short cuwheel errors."""
    try:
        yield
    except Exception as error:
        is_rattlers = type(error).__module__.startswith("rattler") or isinstance(error, RuntimeError | ValueError)
        if not is_rattlers:
            raise
        lines = redact(str(error)).strip().splitlines() or [type(error).__name__]
        summary = lines[0]
        if type(error).__name__ == "SolverError":
            conflict = summary.partition("because of: ")[2].partition(" because ")[0]
            raise UnresolvableError(conflict or summary) from None
        root_cause = lines[-1].removeprefix("Caused by: ")
        if root_cause != summary:
            summary += f": {root_cause}"
        raise MachineError(summary) from None
