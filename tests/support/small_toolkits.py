"""Help the tests that install small, fake CUDA toolkits from a mirror, a local copy of NVIDIA's download server.

`ran` is a finished run of cuwheel. Each test's cache is the folder `tmp_path/cache`.
"""

import os
import random
import sys
from pathlib import Path

CUDART_CONTENT = random.Random(0).randbytes(3 << 20)  # does not compress, so that its download can be cut short
PLATFORM_FLAGS = []
if sys.platform == "win32":
    PLATFORM_FLAGS = ["--platform", "linux_x86_64"]  # the fake toolkits are for Linux, whatever the host


def installed_root(ran):
    """Assert that a run succeeded, and return the folder of the toolkit that it reports."""
    assert ran.code == 0, ran.err
    return Path(ran.json["toolkit"]["root"])


def read_tree(root):
    """Return, by relative path, where each link under a folder leads, and each file's mode and content."""
    tree = {}
    for path in root.rglob("*"):
        name = str(path.relative_to(root))
        if path.is_symlink():
            tree[name] = os.readlink(path)
        elif path.is_file():
            tree[name] = (path.stat().st_mode, path.read_bytes())
    return tree


def list_cached_toolkits(tmp_path):
    """Return the folders of the Linux toolkits in a test's own cache."""
    return list(tmp_path.glob("cache/toolkits/x86_64/*/"))


def assert_clean_failure(ran, exit_code, message, tmp_path):
    """Assert that a run failed with one error that holds `message`, and left no toolkit in the test's cache."""
    assert ran.code == exit_code, ran.err
    assert ran.err.count("cuwheel: error:") == 1, ran.err
    assert message in ran.err
    assert list_cached_toolkits(tmp_path) == []


def requested_archives(requests):
    """Return the names of the archives among a mirror's requests, each a file name and a Range header."""
    return [name for name, _ in requests if "archive" in name]


def list_toolkit_files(root):
    """Return the relative paths of a toolkit's files, without the licences and cuwheel's own records."""
    names = {path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file()}
    return {name for name in names if not name.startswith(("licenses/", "cuwheel-"))}
