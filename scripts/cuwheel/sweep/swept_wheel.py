"""Look up what a sweep records of a wheel besides its problems: a lasting name for it, and its dependencies' versions.

A sweep is a scheduled check of wheels against the newest releases of their dependencies.

A `LocatedWheel` is a wheel's file on disk, with the extras that the user's argument named. A `Resolver` asks the
package index for releases, and resolves requirements for a `Target`: one platform and Python version.

A MachineError says that the resolver or the network failed, which tells nothing about the wheel.

A wheel's `facts` are what was read from it: its metadata, its binaries' links and symbols, and its Python imports.
"""

from dataclasses import dataclass
from functools import cached_property

from packaging.version import InvalidVersion, Version

from cuwheel.deps.environment import requirements_of
from cuwheel.deps.locate import LocatedWheel
from cuwheel.deps.resolver import Resolver
from cuwheel.deps.store import WheelStore
from cuwheel.errors import MachineError
from cuwheel.remote.http import ServerError
from cuwheel.wheel.listing import WheelListing
from cuwheel.wheel.name import parse_name
from cuwheel.wheel.target import Target, is_cuda_platform


@dataclass
class SweptWheel:
    """A wheel in a sweep, and the means to ask the package index about its dependencies."""

    located: LocatedWheel
    extras: tuple[str, ...]  # all the extras that it is tested with
    store: WheelStore  # downloads wheels, and caches what was read from them
    platform: str  # --platform; if it is empty, the wheel's tags decide
    python_version: str  # --python-version; if it is empty, the wheel's tags decide

    @property
    def filename(self) -> str:
        """Return the name of the wheel's file."""
        return self.located.path.name

    def describe(self) -> str:
        """Return a name that stays the same from one release to the next, such as `demo[cu12] (cp312, linux-x86_64)`.

        The platform tag is avoided where possible, as its glibc version may change with a release.
        """
        package = self.located.release.name
        if self.located.extras:
            package += f"[{','.join(self.located.extras)}]"
        name = parse_name(self.filename)
        platform = name.platform
        if self._is_for_cuda_platform:
            target = self._resolver.target
            platform = f"{target.system}-{target.machine}"
        details = filter(None, (name.python, platform, name.variant))  # `variant`: a wheel variant's label, if any
        return f"{package} ({', '.join(details)})"

    def resolve_dependencies(self) -> dict[str, str]:
        """Return the version of each package that would be installed with the wheel now. Raise only for an outage.

        The dependencies of every extra are included, because `check` tries each extra, and `cuwheel wrap` moves a
        wheel's CUDA libraries into extras.
        """
        if not self._is_for_cuda_platform:
            return {}
        extra_sets = [self.extras]
        extra_sets += [(*self.extras, extra) for extra in self._listing.extras]
        versions: dict[str, str] = {}
        for extras in extra_sets:
            requirements = requirements_of(self._resolver, self._listing, extras)
            try:
                solution = self._resolver.resolve(requirements, self._listing.name)
            except ServerError:
                raise
            except MachineError:
                continue
            for release in solution.items:
                versions.setdefault(release.name, str(release.version))
        return versions

    def list_versions_between(self, package: str, first: str, last: str) -> list[str]:
        """Return a dependency's versions from `first` to `last`, or only those two if the cache cannot say offline."""
        try:
            versions = [release.version for release in self._resolver.releases(package)]
            between = [str(version) for version in versions if Version(first) < version < Version(last)]
        except ServerError:
            raise
        except (MachineError, InvalidVersion):
            between = []
        return [first, *between, last]

    @property
    def _is_for_cuda_platform(self) -> bool:
        return is_cuda_platform(parse_name(self.filename).platform)

    @cached_property
    def _listing(self) -> WheelListing:
        """Return the wheel's metadata."""
        return self.store.facts(self.located.release).listing

    @cached_property
    def _resolver(self) -> Resolver:
        return Resolver(self.store, Target.for_wheel(self._listing, self.platform, self.python_version))
