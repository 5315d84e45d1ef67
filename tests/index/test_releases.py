"""List the wheels of a GitHub Release, from the fake of GitHub on loopback.

`github.downloads` has the name and the headers of each request for a file's content. `gives_digests` says whether its
API lists each file's hash. It calls `mishap_for` at each request, and sends any `Response` that this returns.

Among the fixtures, `only_loopback` leaves cuwheel no package index but those that the test names. `serve` starts an
HTTP server on loopback.

Exit code 2 means that the input is bad, and 3 that the machine or a server failed.
"""

import random
from pathlib import Path

import pytest

from tests.support.action_steps import run_step
from tests.support.fake_github import FAKE_GITHUB_TOKEN, Response
from tests.support.fake_releases import start_fake_github
from tests.support.kit import read_member, write_wheel
from tests.support.labelled_wheels import write_labelled_wheel
from tests.support.static_sites import (
    hash_fragment,
    list_installed,
    read_all_files,
    read_links,
    run_installer,
    serve_folder,
)


@pytest.fixture
def github(serve, monkeypatch, only_loopback):
    return start_fake_github(serve, monkeypatch)


def big_wheel(version, seed=0):
    """Write a wheel that is too big for one range request."""
    return write_wheel(f"built-{seed}", "demo", version, {"demo/data": random.Random(seed).randbytes(300_000)})


def with_metadata(path):
    """Return a wheel and its metadata by their names, as `cuwheel publish` uploads them."""
    dist_info = "-".join(path.name.split("-")[:2]) + ".dist-info"
    return {path.name: path.read_bytes(), f"{path.name}.metadata": read_member(path, f"{dist_info}/METADATA")}


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_release_is_listed_by_ranges_once_and_installs(cuwheel, github, serve, installer):
    path = big_wheel("1.0+cu128")
    github.add_release("v1.0", with_metadata(path) | {"notes.txt": b"notes"})

    ran = cuwheel("index", "--from-release", "v1.0", "-o", "site")
    first_downloads = list(github.downloads)
    cuwheel("index", "--from-release", "v1.0", "-o", "site")

    assert ran.json["index"]["added"] == [path.name]
    assert [name for name, headers in first_downloads if "Range" in headers] == [path.name]
    assert github.downloads == first_downloads == first_downloads[:1]
    assert read_links("site/find-links.html")[path.name]["href"].endswith(hash_fragment(path))
    run_installer(installer, "target", "demo", "--index-url", serve_folder(serve, "site") + "/cu128")
    assert list_installed("target") == ["demo-1.0+cu128"]
    assert f"{path.name}.metadata" in [name for name, _ in github.downloads]


@pytest.mark.parametrize("gives_digests", [True, False])
def test_metadata_is_advertised_only_where_the_right_one_lies(cuwheel, github, gives_digests):
    right, absent, stale = (big_wheel(version) for version in ("1.0", "1.1", "1.2"))
    files = with_metadata(right) | with_metadata(stale) | {absent.name: absent.read_bytes()}
    github.add_release("v1", files | {f"{stale.name}.metadata": b"Name: demo\n"})
    github.gives_digests = gives_digests

    cuwheel("index", "--from-release", "v1", "-o", "site")

    links = read_links("site/simple/demo/index.html")
    assert [name for name, link in links.items() if "data-core-metadata" in link] == [right.name]
    assert all(links[path.name]["href"].endswith(hash_fragment(path)) for path in (right, absent, stale))


def test_a_wheel_on_this_machine_gives_the_gpus_and_is_not_copied(cuwheel, github):
    path = write_labelled_wheel("dist", "1.0+cu128", cuda="12.8", targets="sm_90")
    github.add_release("v1", with_metadata(path))

    cuwheel("index", "dist", "--from-release", "v1", "-o", "site")
    cuwheel("index", "--from-release", "v1", "-o", "site")
    downloads = list(github.downloads)
    cuwheel("index", "--from-release", "v1", "-o", "by-name")

    assert downloads == []
    assert list(Path("site").rglob("*.whl")) == []
    assert '"GPUs">Hopper (9.0)<' in Path("site/index.html").read_text("utf-8")
    assert '"GPUs">not known</td><td data-title="Driver">525+<' in Path("by-name/index.html").read_text("utf-8")


def test_files_that_github_renamed_or_that_are_no_wheels_are_left_out(cuwheel, github):
    good = write_wheel("dist", "demo", "1.0")
    with_epoch = write_wheel("dist", "demo", "1!2.0")
    labelled = write_wheel("dist", "demo", "1.0+cu128")
    files = {
        good.name: good.read_bytes(),
        with_epoch.name.replace("!", "."): with_epoch.read_bytes(),
        labelled.name.replace("+", "."): labelled.read_bytes(),
        "demo-3.0-py3-none-any.whl": b"not a zip",
    }
    # GitHub gives the state `starter` to a file whose upload did not finish.
    github.add_asset(github.add_release("v1", files), "demo-4.0-py3-none-any.whl", b"", state="starter")

    ran = cuwheel("index", "--from-release", "v1", "-o", "site")

    assert ran.json["index"]["added"] == [good.name]
    assert len(ran.json["warnings"]) == 3
    assert "its metadata says that it is 'demo' '1!2.0'" in ran.json["warnings"][0]


def test_a_rolling_release_needs_replace_and_its_deleted_wheels_are_dropped(cuwheel, github):
    first, deleted, second = big_wheel("1.0"), big_wheel("1.0+cu118"), big_wheel("1.0", seed=1)
    release = github.add_release("nightly", with_metadata(first) | with_metadata(deleted))
    cuwheel("index", write_wheel("dist", "demo", "0.1"), "--from-release", "nightly", "-o", "site")
    github.assets.clear()
    github.add_asset(release, second.name, second.read_bytes())

    refused = cuwheel("index", "--from-release", "nightly", "-o", "site")
    ran = cuwheel("index", "--from-release", "nightly", "-o", "site", "--replace")

    assert refused.code == 2
    assert (ran.json["index"]["replaced"], ran.json["index"]["removed"]) == ([second.name], [deleted.name])
    assert ran.json["index"]["wheels"] == 2
    assert read_links("site/cu118/demo/index.html") == read_links("site/cu118/index.html") == {}


def test_a_server_error_at_any_request_or_a_draft_changes_nothing(cuwheel, github, monkeypatch):
    monkeypatch.setattr("cuwheel.remote.github_api._ATTEMPTS", 1)
    github.add_release("v1", with_metadata(big_wheel("1.0")))
    github.add_release("v2", with_metadata(big_wheel("2.0")))
    github.add_release("v3", with_metadata(big_wheel("3.0")), draft=True)
    github.gives_digests = False
    cuwheel("index", "--from-release", "v1", "-o", "site")
    before = read_all_files("site")
    request_count = len(github.requests)

    assert cuwheel("index", "--from-release", "v3", "-o", "site").code == 2
    for failing in range(1, request_count + 1):
        github.requests.clear()
        github.mishap_for = lambda number, *_, failing=failing: Response(502, {}) if number == failing else None
        assert cuwheel("index", "--from-release", "v2", "-o", "site").code == 3
    assert request_count == 3
    assert read_all_files("site") == before


def test_the_action_passes_its_token_to_the_api_alone(github, tmp_path, monkeypatch):
    monkeypatch.setenv("RUNNER_TEMP", str(tmp_path))
    for tag in ("1.0", "2.0"):
        github.add_release(tag, with_metadata(big_wheel(tag)))

    assert run_step("index", from_release="1.0", output="site", token="wrong") == 3
    assert run_step("index", from_release="1.0\n2.0", yank="demo==1.0", output="site", token=FAKE_GITHUB_TOKEN) == 0

    assert ["data-yanked" in link for link in read_links("site/find-links.html").values()] == [True, False]
    assert not any("Authorization" in headers for _, headers in github.downloads)
