"""Test the functions of `cuwheel.toolkit`, which install and manage CUDA toolkits, as a Python program calls them.

A `Result` is the report that a command fills in. A `WheelStore` holds the clients and settings for downloads. The
mirror is a folder in the layout of NVIDIA's download server, which is the source `redist`.
"""

from dataclasses import replace

import pytest

from cuwheel import toolkit
from cuwheel.config import Settings
from cuwheel.deps.store import WheelStore
from cuwheel.results import Result
from tests.support import mirrors

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


@pytest.fixture
def settings(tmp_path):
    """Return settings for a mirror with a small CUDA 12.6.3, and an empty cache."""
    mirror = mirrors.publish_small_toolkit(tmp_path / "mirror")
    return Settings(source="redist", mirror=str(mirror), cache_dir=str(tmp_path / "cache"))


def test_install_returns_the_toolkit_if_given_a_result_and_otherwise_a_new_result(settings):
    given_result = Result()

    new_result = toolkit.install("12.6", [], settings)  # the list is of further components, such as cublas
    installed = toolkit.install("12.6", [], settings, given_result)

    assert installed.version == "12.6.3"
    assert new_result.toolkit == installed
    assert given_result.toolkit == installed


def test_the_other_commands_return_their_result(settings):
    assert [release.version for release in toolkit.list_releases("12", settings).available] == ["12.6.3"]
    assert toolkit.write_lock("12", settings).lock == "cuwheel-toolkit.lock"
    root = toolkit.make_environment("12", settings).environment["CUDA_HOME"]

    given_result = Result()
    assert toolkit.prune("0", dry_run=False, settings=settings, result=given_result) is given_result
    assert given_result.removed == [root]


@pytest.mark.parametrize("command", [toolkit.list_releases, toolkit.write_lock, toolkit.make_environment])
def test_a_store_that_is_passed_overrides_the_mirror_in_the_settings(settings, tmp_path, command):
    store = WheelStore(settings.package_source_options)
    without_mirror = replace(settings, mirror=str(tmp_path / "absent"))

    result = command("12", without_mirror, store=store)

    assert [step.status for step in result.steps] == ["passed"]
