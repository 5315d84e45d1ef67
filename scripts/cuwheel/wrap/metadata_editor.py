"""Edit a wrapped wheel's METADATA, so that its requirements on NVIDIA's packages become one extra for each CUDA major.

A hard requirement is one that is under no extra. A component is a part of the CUDA toolkit that has a package of its
own, such as `cublas`.

A wrapped wheel opens CUDA's libraries at run time, from any of several majors (12 and 13, say), so the user chooses
with an extra such as `cu12`. The default major is the major whose packages stay required without an extra.

A `WheelListing` holds the wheel's original requirements, extras and platform tags. A `Target` is the platform and
Python for which markers are evaluated.
"""

import copy
import re
from collections.abc import Collection, Mapping

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cuwheel.catalog import libraries, releases, wrapping
from cuwheel.wheel import metadata
from cuwheel.wheel.listing import WheelListing
from cuwheel.wheel.target import Target
from cuwheel.wrap.nvidia_packages import lower_bound_of

_METAPACKAGE = "cuda-toolkit"  # it has an extra for each component, as in cuda-toolkit[cublas]
_EXTRA_IN_MARKER = re.compile(r'extra == "([^"]*)"')


class MetadataEditor:
    """A wheel's requirements and extras, as they are being edited."""

    def __init__(self, listing: WheelListing) -> None:
        self._listing = listing
        self._requires_dist = list(listing.requires)
        self._provides_extra = list(listing.extras)
        self.moved: dict[str, Requirement] = {}  # by component, the hard requirements that went into an extra

    def move_to_extras(self, components: Collection[str], *, built_major: int, default_major: int | None) -> None:
        """Move each hard requirement on these components into the extra of its major, or else of `built_major`.

        A requirement of the default major is copied there, and stays hard too.
        """
        lines = []
        for line in self._requires_dist:
            requirement = Requirement(line)
            moving_components = set()
            if not _extra_of(requirement):
                moving_components = self._components_installed_by(requirement).intersection(components)
            if not moving_components:
                lines.append(line)
                continue

            moving, staying = _split(requirement, moving_components)
            major = _major_of(requirement, built_major)
            if major == default_major:
                lines.append(line)
            elif staying:
                lines.append(str(staying))
            lines.append(self._put_under_extra(moving, wrapping.extra_for_major(major)))
            for component in moving_components:
                self.moved[component] = moving
        self._requires_dist = list(dict.fromkeys(lines))

    def require(self, requirements: Mapping[str, Requirement], extra: str = "") -> None:
        """Add requirements, given by component, to an extra or else as hard requirements, unless already present.

        A requirement that is already in the extra, with no lower bound, gets the new bounds.
        """
        for component, requirement in requirements.items():
            if component not in self._components_under(extra):
                self._add(component, requirement, extra)
            elif extra:
                self._requires_dist = [_add_missing_bounds(line, requirement, extra) for line in self._requires_dist]

    def describe_changes(self) -> list[str]:
        """Return a line for each requirement that has been dropped or added."""
        original = self._listing.requires
        dropped = [f"stop requiring {line}" for line in original if line not in self._requires_dist]
        added = [f"require {line}" for line in self._requires_dist if line not in original]
        return dropped + added

    def apply_to(self, metadata_file: bytes) -> bytes:
        """Return the content of a METADATA file with the edited requirements and extras."""
        with_requirements = metadata.with_field(metadata_file, "Requires-Dist", self._requires_dist)
        return metadata.with_field(with_requirements, "Provides-Extra", self._provides_extra)

    def _add(self, component: str, requirement: Requirement, extra: str) -> None:
        """Add a requirement, with the environment marker of the author's requirement on this component."""
        added = copy.copy(requirement)
        added.marker = None
        if component in self.moved:
            added.marker = self.moved[component].marker
        if extra:
            self._requires_dist.append(self._put_under_extra(added, extra))
        else:
            self._requires_dist.append(str(added))

    def _components_under(self, extra: str) -> set[str]:
        """Return the components that an extra installs or, for an empty name, that the hard requirements do."""
        components = set()
        for requirement in map(Requirement, self._requires_dist):
            if _extra_of(requirement) == extra:
                components |= self._components_installed_by(requirement)
        return components

    def _components_installed_by(self, requirement: Requirement) -> set[str]:
        # The wheels of a release often share requirements that are marked for Linux. Those give Windows nothing.
        if self._listing.platforms[0].startswith("win"):
            target = Target.for_wheel(self._listing)
            if not target.active_requirements([requirement], [_extra_of(requirement)]):
                return set()
        if _is_metapackage(requirement):
            return set(requirement.extras)
        component = libraries.component_of(canonicalize_name(requirement.name))
        if component is None:
            return set()
        return {component.name}

    def _put_under_extra(self, requirement: Requirement, extra: str) -> str:
        """Return the line for a requirement under an extra, and declare that extra."""
        if extra not in self._provides_extra:
            self._provides_extra.append(extra)
        condition = f'extra == "{extra}"'
        if requirement.marker:
            condition = f"({requirement.marker}) and {condition}"
        marked = copy.copy(requirement)
        marked.marker = Marker(condition)
        return str(marked)


def _is_metapackage(requirement: Requirement) -> bool:
    return canonicalize_name(requirement.name) == _METAPACKAGE


def _split(requirement: Requirement, components: set[str]) -> tuple[Requirement, Requirement | None]:
    """Return the part of a requirement that installs these components, and the rest or None.

    Only a requirement on the metapackage can have a rest: its other extras.
    """
    if not _is_metapackage(requirement):
        return requirement, None
    part = copy.copy(requirement)
    part.extras = components
    rest = copy.copy(requirement)
    rest.extras = requirement.extras - components
    if not rest.extras:
        return part, None
    return part, rest


def _extra_of(requirement: Requirement) -> str:
    """Return the extra that a requirement is under, or an empty string."""
    match = _EXTRA_IN_MARKER.search(str(requirement.marker))
    if match is None:
        return ""
    return canonicalize_name(match[1])


def _major_of(requirement: Requirement, built_major: int) -> int:
    """Return the CUDA major that a requirement's name or lower bound shows, or else the build's."""
    lower_bound = lower_bound_of(requirement)
    if _is_metapackage(requirement):
        return next(iter(lower_bound), built_major)
    return releases.package_major(canonicalize_name(requirement.name), _dotted(lower_bound) or "0") or built_major


def _add_missing_bounds(line: str, wanted: Requirement, extra: str) -> str:
    """Return a line with the bounds of `wanted`, if it names that package under that extra and has no lower bound."""
    declared = Requirement(line)
    is_same_package = canonicalize_name(declared.name) == canonicalize_name(wanted.name)
    if not is_same_package or _extra_of(declared) != extra or declared.url or lower_bound_of(declared):
        return line
    if declared.specifier.contains(_dotted(lower_bound_of(wanted))):
        declared.specifier &= wanted.specifier
    return str(declared)


def _dotted(version_numbers: tuple[int, ...]) -> str:
    return ".".join(map(str, version_numbers))
