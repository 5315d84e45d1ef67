"""Keep the list of an index's wheels while a run changes it. Nothing here touches the disk.

A `WheelToAdd` is a wheel that is to be listed. To yank a wheel is to mark it, as in PEP 592, so that installers take it
only for a requirement that pins its version. A variant is a copy of a wheel in the form of PEP 825.
"""

import fnmatch
from collections.abc import Callable, Iterable
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from cuwheel.errors import InputError
from cuwheel.index.reading import WheelToAdd
from cuwheel.listed.manifest import ListedWheel, identity_of, in_page_order

_SUBFOLDER_LENGTH = 12


class IndexContents:
    """The wheels of an index, and the files that have to be written for them."""

    def __init__(self, wheels: Iterable[ListedWheel]) -> None:
        self._wheels = {identity_of(wheel.filename): wheel for wheel in wheels}
        self.copies: list[WheelToAdd] = []  # the wheels that are to lie in the index's folder

    @property
    def wheels(self) -> list[ListedWheel]:
        """Return all wheels, in the order of the pages."""
        return in_page_order(self._wheels.values())

    def find(self, filename: str) -> ListedWheel | None:
        """Return the wheel that is listed under this name, in any spelling."""
        return self._wheels.get(identity_of(filename))

    def put(self, wheel: ListedWheel) -> None:
        """Set the record of a wheel."""
        self._wheels[identity_of(wheel.filename)] = wheel

    def keep_only(self, should_stay: Callable[[ListedWheel], bool]) -> None:
        """Stop listing the wheels that fail a test."""
        self._wheels = {identity: wheel for identity, wheel in self._wheels.items() if should_stay(wheel)}

    def add(self, addition: WheelToAdd, *, may_replace: bool) -> None:
        """List a wheel, or update the record of one that is listed with the same bytes."""
        wheel = addition.wheel
        listed = self.find(wheel.filename)
        if listed and listed.sha256 == wheel.sha256:
            wheel = _merge(listed, wheel)
        elif listed and may_replace:
            # The old file must stay where it is until no page leads to it.
            wheel = replace(wheel, subfolder=wheel.sha256[:_SUBFOLDER_LENGTH])
        elif listed:
            raise InputError(
                f"the index lists {listed.filename} with other bytes, and users may have locked its hash;"
                " give the new wheel another version or a build tag, or give --replace"
            )
        self.put(wheel)
        if not wheel.url:
            self.copies.append(replace(addition, wheel=wheel))

    def remove_orphaned_variants(self) -> None:
        """Stop listing the variants that were made from a wheel which has been replaced or removed."""
        hashes = {wheel.sha256 for wheel in self._wheels.values()}
        self.keep_only(lambda wheel: not wheel.variant_of or wheel.variant_of in hashes)

    def set_yanked(self, selector: str, reason: str | None) -> None:
        """Yank the wheels that a selector names, with their variants. A reason of None takes the mark away."""
        hashes = {wheel.sha256 for wheel in self._select(selector)}
        if not hashes:
            raise InputError(
                f"{selector!r} matches no wheel of the index; give a file's name, a pattern such as"
                " 'demo-1.0+cu128-*', or a requirement such as demo==1.0"
            )
        for wheel in list(self._wheels.values()):
            if wheel.sha256 in hashes or wheel.variant_of in hashes:
                self.put(replace(wheel, yanked=reason))

    def _select(self, selector: str) -> list[ListedWheel]:
        """Return the wheels that match a pattern for file names, or else a requirement. A bare name is one too."""
        wheels = self._wheels.values()
        pattern = selector.replace("\\", "/").rpartition("/")[2].lower()  # a wheel's path names it too
        if by_file_name := [wheel for wheel in wheels if fnmatch.fnmatchcase(wheel.filename.lower(), pattern)]:
            return by_file_name
        try:
            requirement = Requirement(selector)
        except InvalidRequirement:
            return []
        if requirement.url:
            return []
        project = canonicalize_name(requirement.name)
        of_project = [wheel for wheel in wheels if wheel.name.name == project]
        return [wheel for wheel in of_project if requirement.specifier.contains(wheel.name.version, prereleases=True)]


def _merge(listed: ListedWheel, again: ListedWheel) -> ListedWheel:
    """Return the record of a wheel that is given again. It may have moved, and keeps what was known of it."""
    merged = replace(again, yanked=listed.yanked, tested_on=listed.tested_on, variant_of=listed.variant_of)
    # `needs` is what the wheel needs of a machine. What was read from its binaries wins over a guess from its name.
    if not again.needs.from_binaries:
        merged = replace(merged, needs=listed.needs)
    if not listed.url and not again.url:
        return replace(merged, filename=listed.filename, subfolder=listed.subfolder)
    if listed.url == again.url and not again.release:  # only a release's own list shows what lies beside a wheel
        return replace(merged, metadata_sha256=listed.metadata_sha256, release=listed.release, asset_id=listed.asset_id)
    return merged
