"""The entry function of `cuwheel index`, which adds wheels to a static package index, or yanks some.

An `Addition` is a wheel that is to be listed, and `Contents` is the index's list of wheels. The `WheelStore` downloads
wheels and caches what was read from them.
"""

import urllib.parse
from collections.abc import Iterable, Sequence
from pathlib import Path

from cuwheel.config import Settings
from cuwheel.deps.locate import as_string_list, locate
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError
from cuwheel.index.contents import Contents
from cuwheel.index.folder import IndexFolder
from cuwheel.index.reading import Addition, read_local_wheel
from cuwheel.index.simple_pages import make_simple_pages
from cuwheel.listed.manifest import ListedWheel, identity_of
from cuwheel.results import IndexUpdate, Result
from cuwheel.util.text import counted


def index(
    wheels: Iterable[str],
    folder: Path,
    settings: Settings,
    result: Result | None = None,
    *,
    yank: Sequence[str] = (),
    yank_reason: str = "",
    unyank: Sequence[str] = (),
    replace: bool = False,
) -> Result:
    """Add `wheels` to the index in a folder, and yank or unyank those that match. If any is refused, nothing changes.

    `replace` lets a wheel take the place of a listed one that has its name and other bytes.
    """
    result = result or Result()
    with result.step("index") as step:
        _validate_base_url(settings.base_url)
        if yank_reason and not yank:
            raise InputError("--yank-reason has no effect without --yank")
        index_folder = IndexFolder(Path(folder))
        index_folder.read()  # to refuse a folder before any slow work
        store = WheelStore(settings.index_options)
        located = locate(as_string_list(wheels), store)
        additions = [read_local_wheel(wheel.path, store, settings.base_url) for wheel in located]
        _refuse_namesakes(additions)

        with index_folder.locked():
            before = index_folder.read()
            contents = Contents(before)
            for addition in additions:
                contents.add(addition, may_replace=replace)
            for selector in as_string_list(unyank):
                contents.set_yanked(selector, reason=None)
            for selector in as_string_list(yank):
                contents.set_yanked(selector, reason=yank_reason)
            after = contents.wheels
            index_folder.write(after, contents.copies, make_simple_pages(after))

        result.index = _describe_update(index_folder.root, before, after)
        step.reason = _summarise(result.index)
    return result


def _validate_base_url(url: str) -> None:
    if not url:
        return
    try:
        parts = urllib.parse.urlsplit(url)
    except ValueError:
        parts = urllib.parse.urlsplit("")
    is_on_server = url.startswith(("http://", "https://")) and bool(parts.netloc)
    if not (is_on_server or url.startswith("file:")) or any(character in url for character in "?# "):
        raise InputError("--base-url must be the address of a folder, such as https://example.org/wheels")
    if "@" in parts.netloc:
        raise InputError("--base-url has a login in it, which every reader of the index would see")


def _refuse_namesakes(additions: Iterable[Addition]) -> None:
    """Raise if two different wheels would be listed under one name."""
    first_by_identity: dict[object, Addition] = {}
    for addition in additions:
        first = first_by_identity.setdefault(identity_of(addition.wheel.filename), addition)
        if first.wheel.sha256 != addition.wheel.sha256:
            raise InputError(
                f"{first.source} and {addition.source} have one name and other bytes; give each a label, with --label"
                " when it is built"
            )


def _describe_update(root: Path, before: Sequence[ListedWheel], after: Sequence[ListedWheel]) -> IndexUpdate:
    earlier = {identity_of(wheel.filename): wheel for wheel in before}
    update = IndexUpdate(str(root), len(after), indexes=sorted({wheel.index_folder for wheel in after}))
    for wheel in after:
        old = earlier.pop(identity_of(wheel.filename), None)
        was_yanked = old is not None and old.yanked is not None
        if old is None:
            update.added.append(wheel.filename)
        elif old.sha256 != wheel.sha256:
            update.replaced.append(wheel.filename)
        elif was_yanked and wheel.yanked is None:
            update.unyanked.append(wheel.filename)
        if wheel.yanked is not None and not was_yanked:
            update.yanked.append(wheel.filename)
    update.removed = [wheel.filename for wheel in earlier.values()]
    return update


def _summarise(update: IndexUpdate) -> str:
    """Return a line such as `2 added, 1 yanked; site lists 7 wheels`."""
    changes = [f"{len(filenames)} {verb}" for verb, filenames in update.changes.items() if filenames]
    return f"{', '.join(changes) or 'nothing new'}; {update.folder} lists {counted(update.wheels, 'wheel')}"
