"""Test the commands that use the cached CUDA toolkits: `cuwheel toolkit prune` and `cuwheel toolkit env`.

`prune` removes toolkits until the cache fits a size. `env` prints the shell commands that select a toolkit.

From the shared fixtures and helpers:
- `run_toolkit` runs `cuwheel toolkit` with an empty cache. By default it installs from `mirror`, a folder in the layout
  of NVIDIA's download server (the source `redist`) that has a fake CUDA 12.6.3 with cuBLAS.
- `installed_root` asserts that a run succeeded, and returns the folder of the installed toolkit.
- `publish_small_toolkit` adds a release to the mirror. `padding` is the content of its libcudart.
"""

import json
import os
from pathlib import Path

import pytest

from cuwheel.storage.locks import hold_lock
from tests.support import mirrors
from tests.support.kit import run_checked
from tests.support.small_toolkits import CUDART_CONTENT, installed_root


@pytest.fixture
def prune(cuwheel, tmp_path):
    """Return a function that prunes the test's cache, and returns the folders that are reported as removed."""

    def run(*flags):
        return cuwheel("toolkit", "prune", *flags, "--cache-dir", tmp_path / "cache").json["removed"]

    return run


def test_prune_removes_the_least_recently_used_and_spares_a_running_build(prune, run_toolkit, mirror, tmp_path):
    roots = {}
    for last_use, release in enumerate(("12.1.0", "12.2.0", "12.4.0"), start=1000):
        mirrors.publish_small_toolkit(mirror, release, padding=CUDART_CONTENT + release.encode())  # 3 MB each
        roots[release] = installed_root(run_toolkit("install", release))
        # The time of the file ROOT.used is when the toolkit was last used.
        for path in (roots[release], Path(f"{roots[release]}.used")):
            os.utime(path, (last_use, last_use))
    run_toolkit("install", "12.1.0")  # which leaves 12.2.0 as the one that was used longest ago

    assert prune("--max-size", "7M", "--dry-run") == [str(roots["12.2.0"])]
    assert roots["12.2.0"].exists()

    assert prune("--max-size", "7M") == [str(roots["12.2.0"])]
    bytes_left = int(run_checked("du", "-sb", tmp_path / "cache/toolkits").split()[0])
    assert bytes_left < 7e6

    with hold_lock(Path(f"{roots['12.4.0']}.lock"), shared=True):  # as a build holds it
        assert prune("--max-size", "0") == [str(roots["12.1.0"])]
    assert (roots["12.4.0"] / "lib/libcudart.so").read_bytes().endswith(b"12.4.0")


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_a_toolkit_in_the_first_record_format_is_found_and_can_be_pruned(cuwheel, prune, tmp_path):
    root = tmp_path / "cache/toolkits/x86_64/13.0.3-781cc3c4"
    (root / "bin").mkdir(parents=True)
    (root / "bin/nvcc").write_text("x")
    # The record is the JSON file that describes a toolkit, and its components are the pieces of that toolkit.
    components = dict.fromkeys(("cccl", "crt", "cudart", "nvcc", "nvvm"), "13.0.88")
    record = {"version": "13.0.3", "root": "", "source": "pypi", "components": components}
    (root / "cuwheel-toolkit.json").write_text(json.dumps(record))

    ran = cuwheel("toolkit", "install", "13.0", "--no-index", "--cache-dir", tmp_path / "cache")

    assert ran.json["toolkit"] == record | {"root": str(root)}
    assert prune("--max-size", "0") == [str(root)]


def test_env_is_safe_to_evaluate(run_toolkit, mirror):
    cache = "it's $(touch hacked) `here`"  # the folder's name would run commands if it were not quoted
    print_variables = 'printf "%s\\n" "$CUDA_HOME" "$(command -v nvcc)" "${LD_LIBRARY_PATH%%:*}"'

    for_sh = run_toolkit("env", "12.6", "--format", "text", cache=cache).out
    for_powershell = run_toolkit("env", "12.6", "--format", "text", "--shell", "powershell", cache=cache).out

    root = str(installed_root(run_toolkit("install", "12.6", cache=cache)))
    assert run_checked("sh", "-c", f"{for_sh}\n{print_variables}").splitlines() == [
        root,
        f"{root}/bin/nvcc",
        f"{root}/lib64",
    ]
    assert not os.path.exists("hacked")
    escaped_root = root.replace("'", "''")
    assert f"$env:CUDA_HOME = '{escaped_root}'\n" in for_powershell
