"""Find out which builds of a matrix have no published wheel yet, for `plan --missing-from`.

A `SharedBuild` is one build job, and its combinations are the systems and versions that its wheels serve. Its recipe
has the project's template for a suffix to the package's name. A label is the local part of a wheel's version, such as
`cu128torch2.9`, and a `Scheme` says what labels the builds get. A label may still hold placeholders, such as
`{cxx11_abi}`, whose values only the build itself will know.

A `Target` is a platform and a Python, and its `rank` is None for a wheel whose tags do not fit it. A variant is a wheel
in the sense of PEP 825. With `is_combined`, the builds for several CUDA versions are joined into one wheel.
"""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from cuwheel.catalog.versions import LATEST
from cuwheel.config.package_source_options import PackageSourceOptions
from cuwheel.config.project_metadata import read_table
from cuwheel.errors import InputError
from cuwheel.plan import labels, published_wheels, systems
from cuwheel.plan.labels import Scheme
from cuwheel.plan.options import PlanOptions
from cuwheel.plan.shared_builds import SharedBuild
from cuwheel.wheel.name import WheelName, parse_name
from cuwheel.wheel.target import Target

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class Published:
    """The published wheels of one version of a project."""

    package: str  # its normalised name, without any suffix; empty if every wheel is taken to be the project's
    version: Version | None  # None if every wheel is taken to be of the right one
    wheels: Sequence[WheelName]

    def without_served_pythons(self, build: SharedBuild, scheme: Scheme, *, is_combined: bool) -> SharedBuild | None:
        """Return a build as far as it is still needed, or None if each of its Pythons has a wheel."""
        label = labels.make_label(build, scheme)
        if is_combined:
            label = labels.as_combined(label)
        candidates = [wheel for wheel in self.wheels if self._is_from(wheel, build) and self._has(wheel, label, build)]
        platform = systems.SYSTEMS[build.own_combination.os].platform
        served = set()
        for python in build.pythons:
            target = Target.from_options(platform, python)
            if any(target.rank(wheel.without_variant) is not None for wheel in candidates):
                served.add(python)
        if served == set(build.pythons):
            return None
        return replace(build, combinations=[one for one in build.combinations if one.python not in served])

    def _is_from(self, wheel: WheelName, build: SharedBuild) -> bool:
        if self.package:
            return wheel.name == _add_suffix(self.package, build)
        return wheel.name == _add_suffix(wheel.name, build)  # it ends in the suffix, if there is one

    def _has(self, wheel: WheelName, label: str, build: SharedBuild) -> bool:
        """Return whether a wheel has a label. A local version of the project's own may stand around it."""
        if label:
            return re.search(rf"(^|\.){_make_pattern(label, build)}($|\.[a-z])", wheel.version.local or "") is not None
        return self.version is None or wheel.version.local in (None, self.version.local)


def find_published(
    options: PlanOptions, project: Path, builds: Sequence[SharedBuild], package_source_options: PackageSourceOptions
) -> Published:
    """Return the wheels that `options.missing_from` has of the project, in the version that is to be built."""
    declared = read_table(project, "project")
    package = canonicalize_name(options.package or str(declared.get("name", "")))
    version = _parse_version(options.package_version or str(declared.get("version", "")))
    # A release holds one version of one project, so it can do without either.
    if published_wheels.is_release_page(options.missing_from):
        filenames = published_wheels.list_release(options.missing_from, options.token)
    else:
        _require_name_and_version(package, version, project)
        packages = sorted({_add_suffix(package, build) for build in builds})
        filenames = published_wheels.list_index(options.missing_from, packages, package_source_options)

    wheels = []
    for filename in filenames:
        with contextlib.suppress(InputError):  # it is no wheel
            wheel = parse_name(filename)
            is_of_version = version is None or Version(wheel.version.public) == Version(version.public)
            # A variant is not installed by default, and a wheel for any platform has no binary.
            if is_of_version and not wheel.variant and wheel.platform != "any":
                wheels.append(wheel)
    return Published(package, version, wheels)


def _parse_version(text: str) -> Version | None:
    if not text:
        return None
    try:
        return Version(text)
    except InvalidVersion:
        raise InputError(f"{text!r} is not a version; give --package-version one such as 1.2.0") from None


def _require_name_and_version(package: str, version: Version | None, project: Path) -> None:
    path = project / "pyproject.toml"
    if not package:
        raise InputError(f"--missing-from needs the project's name, which {path} does not state; give --package")
    if not re.fullmatch(r"[a-z0-9-]+", package):
        raise InputError(f"{package!r} is not the name of a package; give --package the name alone")
    if version is None:
        raise InputError(f"--missing-from needs the version, which {path} does not state; give --package-version")


def _add_suffix(package: str, build: SharedBuild) -> str:
    """Return a package's normalised name as this build will give it."""
    suffix = canonicalize_name(labels.guess_name_suffix(build)).lstrip("-")
    if not suffix or package.endswith(f"-{suffix}"):
        return package
    return f"{package}-{suffix}"


def _make_pattern(label: str, build: SharedBuild) -> str:
    """Return a regular expression for a label, as it stands in a normalised version."""
    known = labels.guess_placeholders(build)
    major = r"\d+" if build.cuda == LATEST else known.cuda.partition(".")[0]
    patterns = {"cxx11_abi": "(true|false)", "arch": r"[a-z0-9_.]+", "project": r"[a-z0-9.]+", "cuda_major": major}
    if "." not in build.cuda:
        patterns |= {"cuda": rf"{major}\.\d+", "cuda_nodot": rf"{major}\d"}
    if not build.torch:
        patterns |= {"torch": r"\d+\.\d+", "torch_nodot": r"\d+"}

    pieces = []
    for position, piece in enumerate(_PLACEHOLDER.split(label)):
        is_placeholder = position % 2 == 1
        if is_placeholder and piece in patterns:
            pieces.append(patterns[piece])
        else:
            text = known.fill(f"{{{piece}}}", "label") if is_placeholder else piece
            pieces.append(re.escape(re.sub("[-_]", ".", text.lower())))
    return "".join(pieces)
