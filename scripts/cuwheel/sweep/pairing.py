"""Name the wheels of a sweep, and pair each with its entry from the last sweep.

A sweep is a scheduled check of wheels against their newest dependencies. It stores an entry, a `Swept`, for each wheel:
its problems and its dependencies' versions. Comparing a wheel with its last entry tells which release broke it. In a
test matrix, each cell (one system, CUDA and Python) has entries of its own.

A wheel's "subject" is its package and platform, such as `demo (py3, linux-x86_64)`, so a new release carries on the
history of the one before. If several wheels of one sweep have the same subject, each one's gets a suffix.
"""

import difflib
import itertools
import os
import re
from collections.abc import Sequence

from cuwheel.results.matrix import Swept
from cuwheel.sweep.swept_wheel import SweptWheel

_NAME_AND_PUBLIC_VERSION = re.compile(r"^[^-]+-[^-+]+")


def name_subjects(wheels: Sequence[SweptWheel]) -> list[str]:
    """Return a different subject for each wheel."""
    return [_name_subject(wheel, wheels) for wheel in wheels]


def find_previous_entries(wheels: Sequence[SweptWheel], entries: Sequence[Swept]) -> list[Swept | None]:
    """Return each wheel's entry among the last sweep's entries for the same cell, or None if it has none.

    An entry goes to one wheel at most: that of the same file, or else the one whose file name is most like it.
    `wheel.describe()` is the wheel's subject without a suffix, and `entry.wheel` is a file name.
    """
    pairs = []
    for (wheel_index, wheel), (entry_index, entry) in itertools.product(enumerate(wheels), enumerate(entries)):
        if entry.subject.startswith(wheel.describe()):
            pairs.append((wheel_index, entry_index))
    pairs.sort(key=lambda pair: _likeness(wheels[pair[0]], entries[pair[1]]), reverse=True)

    previous: list[Swept | None] = [None] * len(wheels)
    taken = set()
    for wheel_index, entry_index in pairs:
        if previous[wheel_index] is None and entry_index not in taken:
            previous[wheel_index] = entries[entry_index]
            taken.add(entry_index)
    return previous


def _name_subject(wheel: SweptWheel, all_wheels: Sequence[SweptWheel]) -> str:
    """Return a wheel's subject, with the shortest suffix that tells it from the other wheels."""
    subject = wheel.describe()
    namesakes = [other for other in all_wheels if other is not wheel and other.describe() == subject]
    if not namesakes:
        return subject
    version = wheel.located.release.version
    if all(other.located.release.version != version for other in namesakes):
        return f"{subject}, version {version}"
    if all(other.filename != wheel.filename for other in namesakes):
        return f"{subject}, file {wheel.filename}"
    return f"{subject}, file {wheel.located.path}"


def _likeness(wheel: SweptWheel, entry: Swept) -> tuple[bool, float, int]:
    """Return a sort key that is greatest for the entry which a wheel most likely follows.

    The label (such as +cu128) and the tags count first, and then how far the versions agree: 2.1 follows 2.0.
    """
    is_same_path = entry.subject.endswith(f", file {wheel.located.path}")
    labels_and_tags = [_NAME_AND_PUBLIC_VERSION.sub("", name) for name in (wheel.filename, entry.wheel)]
    return (
        is_same_path,
        difflib.SequenceMatcher(None, labels_and_tags[0], labels_and_tags[1]).ratio(),
        len(os.path.commonprefix([wheel.filename, entry.wheel])),  # noqa: RUF071 (letter by letter is meant)
    )
