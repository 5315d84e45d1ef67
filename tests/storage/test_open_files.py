"""Replacing and removing files that are open, which Linux allows and Windows does not."""

import contextlib
import os
import sys
import threading

import pytest

from cuwheel.results import Toolkit
from cuwheel.storage import files
from cuwheel.storage.cache import Cache

pytestmark = [pytest.mark.portable, pytest.mark.quick]  # `portable` tests run on Windows as well as on Linux
ON_WINDOWS = sys.platform == "win32"


def test_a_file_is_replaced_once_its_reader_has_closed_it(tmp_path):
    path = tmp_path / "wheel"
    path.write_text("old")
    reader = path.open("rb")
    threading.Timer(0.3, reader.close).start()

    with files.atomic_write(path) as stream:
        stream.write(b"new")

    assert path.read_text() == "new"
    assert os.listdir() == ["wheel"]


def test_replacing_an_open_file_fails_on_windows_unless_it_is_a_cache_entry(tmp_path, monkeypatch):
    """The cache can do without replacing an entry. Any other writer gets an error that names the file."""
    monkeypatch.setattr(files, "_RENAME_WAIT_SECONDS", 0.1)
    cache = Cache(tmp_path)
    # Any dataclass would do. The cache stores it as a JSON file, under a folder and a key.
    record = Toolkit("13.0", "", "pypi", {})
    cache.put("records", "key", record)
    (path,) = tmp_path.glob("records/*")
    refused_on_windows = contextlib.nullcontext()
    if ON_WINDOWS:
        refused_on_windows = pytest.raises(PermissionError, match=r"has it open.*key\.json")

    with path.open("rb"):
        cache.put("records", "key", record)
        with refused_on_windows, files.atomic_write(path) as stream:
            stream.write(path.read_bytes())

    assert cache.get("records", "key", Toolkit) == record
    assert list(tmp_path.glob("records/*")) == [path]


def test_a_scratch_folder_is_removed_whatever_is_in_it(tmp_path):
    """Long paths and read-only files are removed. On Windows a file that is still open stays, with no error."""
    long_names = ["a long name " + "x" * 40] * 6  # together longer than Windows' limit of 260 characters

    with contextlib.ExitStack() as open_files, Cache(tmp_path).scratch() as scratch:
        deep_folder = files.long_path(scratch.joinpath(*long_names))
        deep_folder.mkdir(parents=True)
        (deep_folder / "read-only").touch(0o444)
        (deep_folder / "read-only").chmod(0o444)
        open_files.enter_context((scratch / "in use").open("w"))

    expected_leftovers = ["in use"] if ON_WINDOWS else []
    assert [path.name for path in tmp_path.glob("tmp/*/*")] == expected_leftovers
