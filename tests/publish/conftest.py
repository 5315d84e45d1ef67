"""The fixtures for testing `cuwheel publish` against a fake of GitHub on loopback.

The fixture `serve` starts an HTTP server on loopback.
"""

import time
from types import SimpleNamespace

import pytest

from cuwheel.remote import github_api, github_releases
from tests.support.fake_releases import start_fake_github


@pytest.fixture
def github(serve, monkeypatch):
    """Return the `FakeReleases`, whose repository has the tag v1.0. The clients do not sleep."""
    clock = SimpleNamespace(time=time.time, monotonic=time.monotonic, sleep=lambda seconds: None)
    for module in (github_api, github_releases):
        monkeypatch.setattr(module, "time", clock)
    github = start_fake_github(serve, monkeypatch)
    github.tags.add("v1.0")
    return github


@pytest.fixture
def publish(cuwheel, github):
    """Return a function that publishes the folder dist as v1.0, with more flags. It asks for no report."""
    return lambda *flags: cuwheel("publish", "dist", "--tag", "v1.0", "--untested", *flags)
