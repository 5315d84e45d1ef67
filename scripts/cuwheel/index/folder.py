"""Read and write an index's folder, so that what it listed stays installable wherever a run stops.

Each file appears by one rename, and they appear in this order: the new wheels, the manifest, and the pages. So no page
leads to an absent file, or to one that the manifest lacks. The manifest records every wheel, and each run makes all
pages from it, which completes the work of a run that was killed.

A `ListedWheel` is a wheel's record in the manifest, and a `WheelToAdd` has that record with the wheel's file on this
machine. A label is the local part of a wheel's version, such as `cu128`, and each has a folder in the index.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from cuwheel.errors import InputError
from cuwheel.index.reading import WheelToAdd
from cuwheel.index.simple_pages import FIND_LINKS_PAGE, GENERATOR_MARK, PROJECT_TITLE
from cuwheel.listed.manifest import MANIFEST_FILE, ListedWheel, format_manifest, parse_manifest
from cuwheel.storage.files import atomic_write, remove_unfinished_writes, sha256_of
from cuwheel.storage.locks import locked_with_temporary_file
from cuwheel.wheel.rewrite import copy_file

_LOCK_FILE = ".cuwheel-index.lock"
_HEAD_SIZE = 1024  # the bytes of a page in which its generator is named


class IndexFolder:
    """The folder of one index, which need not exist yet."""

    def __init__(self, root: Path) -> None:
        if root.exists() and not root.is_dir():
            raise InputError(f"{root} is not a folder")
        self.root = root

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Wait until no other run changes this index, and keep others waiting."""
        with locked_with_temporary_file(self.root / _LOCK_FILE):
            yield

    def read(self) -> list[ListedWheel]:
        """Return the listed wheels. Raise if the folder holds another tool's index, or one without its manifest."""
        manifest = self.root / MANIFEST_FILE
        self._refuse_foreign_page("index.html")
        has_pages = (self.root / FIND_LINKS_PAGE).exists()  # asked first, as another run may be writing both
        if manifest.exists():
            return parse_manifest(manifest.read_bytes(), str(manifest))
        if has_pages:
            self._refuse_foreign_page(FIND_LINKS_PAGE)
            raise InputError(
                f"{manifest} is gone, so the wheels that the index lists would be lost;"
                " restore it, or list all wheels again in a new folder"
            )
        return []

    def list_project_folders(self) -> list[str]:
        """Return each folder, as LABEL/PROJECT, that has a project's page of this index."""
        folders = []
        for page in self.root.glob("*/*/index.html"):
            head = _read_head(page)
            if GENERATOR_MARK in head and f"<title>{PROJECT_TITLE}" in head:
                folders.append(page.parent.relative_to(self.root).as_posix())
        return folders

    def write(self, wheels: Sequence[ListedWheel], copies: Sequence[WheelToAdd], pages: Mapping[str, str]) -> None:
        """Make the folder list `wheels`. `copies` are to lie in it, and `pages` has each page's text by its path."""
        for path in pages:
            if path.endswith(".html"):
                self._refuse_foreign_page(path)
        folders = {(self.root / path).parent for path in (*pages, *(copy.wheel.path for copy in copies))}
        for folder in folders - {self.root}:
            if (folder / MANIFEST_FILE).exists():
                raise InputError(f"{folder} is an index of its own, and a label needs that folder; move the index")
        for folder in folders:
            remove_unfinished_writes(folder)

        with contextlib.ExitStack() as undo:
            for copy in copies:
                self._copy_in(copy, undo)
            self._write_if_changed(self.root / MANIFEST_FILE, format_manifest(wheels).encode())
            undo.pop_all()
        for path, text in pages.items():
            self._write_if_changed(self.root / path, text.encode())

    def delete_unlisted(self, before: Sequence[ListedWheel], after: Sequence[ListedWheel]) -> None:
        """Delete the files that are no longer listed. A wheel that has only moved away stays, for users' lock files."""
        still_listed = {wheel.sha256 for wheel in after}
        paths_in_use = {wheel.path for wheel in after if not wheel.url}
        for wheel in before:
            if not wheel.url and wheel.sha256 not in still_listed and wheel.path not in paths_in_use:
                self._delete(wheel)

    def _delete(self, wheel: ListedWheel) -> None:
        """Delete the files of a wheel that no page leads to any more."""
        path = self.root / wheel.path
        path.unlink(missing_ok=True)
        _metadata_path(path).unlink(missing_ok=True)
        if wheel.subfolder:
            with contextlib.suppress(OSError):
                path.parent.rmdir()

    def _copy_in(self, copy: WheelToAdd, undo: contextlib.ExitStack) -> None:
        """Put a wheel and its metadata in their place. If they are new, `undo` gets their removal."""
        assert copy.source is not None
        path = self.root / copy.wheel.path
        if not path.exists():
            undo.callback(self._delete_unless_listed, copy.wheel)
        if not path.exists() or sha256_of(path) != copy.wheel.sha256:
            copy_file(copy.source, path)
        self._write_if_changed(_metadata_path(path), copy.metadata)

    def _delete_unless_listed(self, wheel: ListedWheel) -> None:
        """Delete a wheel after a failure. An interruption may have come just after the manifest took it in."""
        manifest = self.root / MANIFEST_FILE
        if not manifest.exists() or wheel.sha256.encode() not in manifest.read_bytes():
            self._delete(wheel)

    def _refuse_foreign_page(self, relative_path: str) -> None:
        path = self.root / relative_path
        if not path.exists() or GENERATOR_MARK in _read_head(path):
            return
        raise InputError(
            f"{path} was not written by cuwheel, and would be replaced; move it away and list its wheels again,"
            f" or give the index a folder of its own, such as -o {self.root / 'whl'}"
        )

    @staticmethod
    def _write_if_changed(path: Path, content: bytes) -> None:
        if path.is_file() and path.read_bytes() == content:
            return
        with atomic_write(path) as stream:
            stream.write(content)


def _read_head(page: Path) -> str:
    with page.open("rb") as stream:
        return stream.read(_HEAD_SIZE).decode(errors="replace")


def _metadata_path(wheel_path: Path) -> Path:
    return wheel_path.with_name(f"{wheel_path.name}.metadata")
