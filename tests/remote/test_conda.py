"""Test the client for conda channels, on a small channel in a folder."""

import pytest

from cuwheel.config import Settings
from cuwheel.remote.conda import Channel
from cuwheel.remote.uv import UnresolvableError
from cuwheel.wheel.target import Target
from tests.support import mirrors


def test_an_install_for_this_machine_does_not_change_what_is_solved_for_the_target(tmp_path):
    """The package needs glibc 2.18. This machine has that, and the target, which is manylinux_2_17, does not."""
    # Each package has its files and its dependencies.
    packages = {"tool": ({"bin/tool": ""}, ["__glibc >=2.18"])}
    folder = mirrors.make_conda_channel(tmp_path / "channel", "linux-64", "12.6.3", packages)
    settings = Settings(conda_channel=str(folder), cache_dir=str(tmp_path / "cache"))
    channel = Channel(settings.package_source_options, Target.from_options("manylinux_2_17_x86_64"))

    channel.install(["tool"], tmp_path / "prefix")

    assert (tmp_path / "prefix/conda-meta/tool-12.6.3-0.json").is_file()
    with pytest.raises(UnresolvableError):
        channel.solve(["tool"])
