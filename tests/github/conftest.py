"""The fixture for tests that call GitHub's API from this process."""

import time
from types import SimpleNamespace

import pytest

from cuwheel.remote import github_api
from tests.support.fake_github import FakeGitHub


@pytest.fixture
def pauses(monkeypatch):
    """Keep the API client from sleeping, and return the list of the seconds that it asks to sleep for."""
    seconds = []
    monkeypatch.setattr(github_api, "time", SimpleNamespace(time=time.time, sleep=seconds.append))
    return seconds


@pytest.fixture
def github(serve, pauses, monkeypatch, tmp_path):
    """Return a `FakeGitHub`, and set the runner's variables as in run 9 of a workflow on the branch main."""
    # `serve` starts an HTTP server on loopback. The store is the folder that holds the workflow runs' artifacts.
    fake = FakeGitHub(serve, artifact_store=tmp_path / "artifacts")
    for name, value in {**fake.env, "GITHUB_REF_NAME": "main", "GITHUB_RUN_ID": "9"}.items():
        monkeypatch.setenv(name, value)
    for name in ("GITHUB_EVENT_NAME", "GITHUB_EVENT_PATH", "GITHUB_HEAD_REF"):
        monkeypatch.delenv(name, raising=False)
    return fake
