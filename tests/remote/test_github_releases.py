"""The client for GitHub's releases, against the fake of its API.

The fixture `serve` starts an HTTP server on loopback.

The fake calls its `mishap_for` before each request to the API. That returns None, a `Response` to answer with, or a
`RequestFault`: an error status or a dropped connection. An asset in the state `starter` is an unfinished upload. As on
GitHub, downloads come from a separate storage server, whose requests are in `downloads`.
"""

import hashlib
import time

import pytest

from cuwheel.errors import InputError, MachineError
from cuwheel.remote.github_releases import GitHubReleases
from tests.support.fake_github import FAKE_GITHUB_TOKEN, Response
from tests.support.fake_releases import RequestFault, start_fake_github

NAME = "demo-1.0+cu128-py3-none-any.whl"
SHA256 = hashlib.sha256(b"wheel").hexdigest()


@pytest.fixture
def github(serve, monkeypatch):
    return start_fake_github(serve, monkeypatch)


@pytest.fixture
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    return waits


@pytest.fixture
def upload(github, tmp_path):
    (tmp_path / NAME).write_bytes(b"wheel")

    def upload(name=NAME, client=None):
        client = client or GitHubReleases(token=FAKE_GITHUB_TOKEN)
        return client.upload(client.find_published("v1"), tmp_path / NAME, name=name, sha256=SHA256)

    return upload


def test_every_page_of_assets_is_listed_without_a_token(github):
    release = github.add_release("v1/rc+1", {f"{number}.whl": b"wheel" for number in range(250)})
    github.add_asset(release, "half.whl", b"", state="starter")
    github.add_release("v2", draft=True)
    client = GitHubReleases(token="")

    assets = client.list_assets(client.find_published("v1/rc+1"))

    assert [asset.sha256 for asset in assets if asset.is_uploaded] == [SHA256] * 250
    assert [asset.name for asset in assets if not asset.is_uploaded] == ["half.whl"]
    assert [release.tag for release in client.list_releases()] == ["v1/rc+1"]
    assert client.find_published("v2") is None


def test_a_missing_digest_is_computed_and_the_storage_server_gets_no_token(github):
    github.gives_digests = False
    github.add_release("v1", {NAME: b"wheel"})
    client = GitHubReleases(token=FAKE_GITHUB_TOKEN)
    [asset] = client.list_assets(client.find_latest())

    assert (asset.sha256, client.read_sha256(asset), client.read_asset(asset)) == (None, SHA256, b"wheel")
    assert len(github.downloads) == 2
    assert FAKE_GITHUB_TOKEN not in str(github.downloads)


@pytest.mark.parametrize("mishap", RequestFault)
def test_an_upload_survives_a_mishap(github, upload, waits, mishap):
    github.add_release("v1")
    github.mishap_for = lambda number, method, path: mishap if number == 2 else None

    assert upload().name == NAME
    assert github.requests[1][0] == "POST"
    assert [asset["content"] for asset in github.assets.values()] == [b"wheel"]


def test_the_token_is_not_sent_to_an_upload_address_on_another_server(github, upload):
    github.upload_server_url = github.storage_url
    github.add_release("v1")

    with pytest.raises(MachineError, match="The token is not sent there"):
        upload()


@pytest.mark.parametrize(
    ("headers", "expected"), [({"Retry-After": 900}, [900, 900]), ({}, [60, 120])], ids=["told", "not told"]
)
def test_a_secondary_rate_limit_is_waited_out(github, upload, waits, headers, expected):
    github.add_release("v1")
    limited = Response(403, {"message": "You have exceeded a secondary rate limit"}, headers)
    github.mishap_for = lambda number, method, path: limited if method == "POST" and len(waits) < 2 else None

    upload()

    assert waits == expected
    assert github.files_of("v1") == {NAME: b"wheel"}


def test_no_more_than_80_changes_are_made_in_a_minute(github, upload, waits):
    github.add_release("v1")
    client = GitHubReleases(token=FAKE_GITHUB_TOKEN)

    for number in range(80):
        upload(f"{number}.whl", client)
    assert waits == []
    upload(client=client)
    assert len(waits) == 1


@pytest.mark.parametrize("repository", ["demo", "acme/..", "acme/demo/issues", "acme/demo?x"])
def test_a_repository_is_an_owner_and_a_name(github, repository):
    with pytest.raises(InputError, match="OWNER/NAME"):
        GitHubReleases(token=FAKE_GITHUB_TOKEN, repository=repository)
