"""What `cuwheel publish` puts into a release, and what it refuses before any upload.

`github` is a fake of GitHub, whose `writes` are the requests that could change something. `publish` runs the command on
the folder dist. `write_wheel` writes a wheel, and `read_member` returns a file of one.

Exit code 1 means that a fault was found or a step failed, 2 that the input is bad, and 3 that the machine or a server
failed.

With `--rolling`, a published wheel may be replaced, as in a nightly release. `--untested` publishes without
`--reports`, the JSON reports that show that the wheels passed their tests.

The fake's `files_of` returns the public files of a tag's release, and its `mishap_for` is called before each request to
the API. `gives_digests` says whether it lists each asset's SHA-256, and `requests_left` is what remains of its rate
limit. It replaces the punctuation in an asset's name, except for `kept_characters`.
"""

import os
import sys
from pathlib import Path

import pytest

from cuwheel.github.publishing import run_publish_action
from tests.support.fake_github import FAKE_GITHUB_TOKEN
from tests.support.kit import REPO_ROOT, read_member, run_captured, write_wheel

NAME = "demo-1.0+cu128torch2.9-py3-none-linux_x86_64.whl"
METADATA = f"{NAME}.metadata"


@pytest.fixture
def demo():
    return write_wheel("dist", "demo", "1.0+cu128torch2.9")


def statuses(ran):
    assert ran.code == 0, ran.out
    return [entry["status"] for entry in ran.json["publication"]["wheels"]]


def test_a_new_release_gets_the_wheel_and_its_metadata_and_a_second_run_writes_nothing(github, publish, demo):
    github.immutable = True

    first = publish()

    assert statuses(first) == ["uploaded"]
    assert github.files_of("v1.0") == {
        NAME: demo.read_bytes(),
        METADATA: read_member(demo, "demo-1.0+cu128torch2.9.dist-info/METADATA"),
    }
    assert first.json["publication"]["wheels"][0]["url"].endswith(f"/download/v1.0/{NAME.replace('+', '%2B')}")
    assert [release["prerelease"] for release in github.releases] == [False]

    github.writes.clear()
    assert statuses(publish()) == ["kept"]
    assert github.writes == []


@pytest.mark.parametrize("gives_digests", [True, False])
def test_a_published_wheel_never_gets_other_bytes(github, publish, demo, gives_digests):
    github.gives_digests = gives_digests
    same_size = demo.read_bytes()[:-1] + b"x"
    github.add_release("v1.0", {NAME: same_size})
    write_wheel("dist", "another")

    ran = publish()

    assert ran.code == 1
    assert f"already has {NAME}, with other bytes" in ran.json["error"]
    assert github.writes == []
    assert statuses(publish("--rolling")) == ["uploaded", "replaced"]
    assert github.files_of("v1.0")[NAME] == demo.read_bytes()
    assert len(github.assets) == 4


def test_a_wheel_that_was_uploaded_by_hand_gets_its_metadata(github, publish, demo):
    github.add_release("v1.0", {NAME: demo.read_bytes(), "notes.txt": b"mine"})

    assert statuses(publish()) == ["kept"]
    assert set(github.files_of("v1.0")) == {NAME, METADATA, "notes.txt"}


def test_metadata_without_its_wheel_is_replaced(github, publish, demo):
    github.add_release("v1.0", {METADATA: b"of a build whose upload was killed"})

    assert statuses(publish()) == ["uploaded"]
    assert b"Name: demo" in github.files_of("v1.0")[METADATA]


def test_a_draft_stays_one_on_request_and_its_files_may_be_replaced(github, publish, demo):
    github.add_release("v1.0", {NAME: b"an earlier build"}, draft=True, body="My notes")

    assert publish("--draft").json["publication"]["is_draft"]
    assert github.files_of("v1.0") == {}
    assert statuses(publish()) == ["kept"]
    assert github.files_of("v1.0")[NAME] == demo.read_bytes()
    assert [release["body"] for release in github.releases] == ["My notes"]


def test_two_runs_that_make_a_draft_at_once_end_with_one_release(github, publish, demo):
    def make_another_draft_first(number, method, path):
        if method == "POST" and not github.releases:
            github.add_release("v1.0", {"theirs.whl": b"wheel"}, draft=True)

    github.mishap_for = make_another_draft_first

    assert statuses(publish()) == ["uploaded"]
    assert len(github.releases) == 1
    assert set(github.files_of("v1.0")) == {NAME, METADATA, "theirs.whl"}


def test_a_wheel_that_another_run_uploads_meanwhile_is_not_replaced(github, publish, demo):
    release = github.add_release("v1.0")

    def upload_first(number, method, path):
        if method == "POST" and NAME not in github.files_of("v1.0"):
            github.add_asset(release, NAME, b"theirs")

    github.mishap_for = upload_first

    assert "another run has just uploaded" in publish().json["error"]
    assert github.files_of("v1.0")[NAME] == b"theirs"


def test_a_rolling_release_makes_its_tag_and_is_a_prerelease(github, publish, demo):
    assert statuses(publish("--tag", "nightly", "--rolling")) == ["uploaded"]
    assert [(release["tag_name"], release["prerelease"]) for release in github.releases] == [("nightly", True)]


def test_a_dry_run_writes_nothing(github, publish, demo):
    ran = publish("--dry-run")

    assert statuses(ran) == ["uploaded"]
    assert ran.json["steps"][-1]["status"] == "skipped"
    assert publish("--dry-run", "--format", "text").out.startswith("would be uploaded ")
    assert github.writes == []


def test_a_name_that_the_server_changes_is_deleted_again(github, publish, demo):
    github.kept_characters = "_-"

    ran = publish()

    assert ran.code == 3
    assert "GitHub renamed" in ran.json["error"]
    assert github.assets == {}


def write_two_gibibytes(github):
    with Path("dist", NAME).open("r+b") as stream:
        stream.truncate(2 * 1024**3)


def make_immutable(github):
    github.add_release("v1.0")["immutable"] = True


@pytest.mark.parametrize(
    ("arrange", "code", "words"),
    [
        (write_two_gibibytes, 2, "must be under 2 GiB"),
        (lambda github: write_wheel("dist", "demo", "1!2.0"), 2, "GitHub would rename demo-1!2.0"),
        (lambda github: Path("dist/x-1-py3-none-any.whl").write_text("text"), 2, "x-1-py3-none-any.whl"),
        (lambda github: github.tags.clear(), 2, "has no tag v1.0"),
        (make_immutable, 1, "is immutable"),
        (lambda github: github.add_release("v1.0", {str(n): b"x" for n in range(999)}), 1, "would need 1001 files"),
        (lambda github: setattr(github, "requests_left", 20), 3, "Run it again in 30 minutes"),
        (lambda github: setattr(github, "read_only", True), 3, "the token needs `contents: write`"),
    ],
)
def test_what_cannot_work_is_refused_before_any_upload(github, publish, demo, arrange, code, words):
    arrange(github)

    ran = publish()

    assert ran.code == code
    assert words in ran.json["error"]
    assert github.writes == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["dist", "--untested"], "--tag must name"),
        (["dist", "--untested", "--tag", "refs/tags/v1.0"], "cannot be the name of a tag"),
        (["dist", "--untested", "--tag", "../latest"], "cannot be the name of a tag"),
        (["dist", "--tag", "v1.0"], "give --reports"),
        (["dist", "--tag", "v1.0", "--reports", "absent"], "neither a JSON report nor a folder"),
        (["torch==2.9", "--tag", "v1.0", "--untested"], "matches no file"),
        (["dist", "other", "--tag", "v1.0", "--untested"], "have one name and other bytes"),
    ],
)
def test_bad_usage_asks_github_nothing(cuwheel, github, demo, arguments, words):
    write_wheel("other", "demo", "1.0+cu128torch2.9", {"demo.py": ""})

    ran = cuwheel("publish", *arguments)

    assert ran.code == 2
    assert words in ran.json["error"]
    assert github.requests == []


@pytest.mark.parametrize("token", [FAKE_GITHUB_TOKEN, "ghs_wrong_secret", "ghs_secret\nsecond line"])
def test_the_token_is_never_printed(github, publish, demo, monkeypatch, token):
    monkeypatch.setenv("GH_TOKEN", token)
    monkeypatch.setenv("GHAPI_DEBUG", "1")

    ran = publish("--verbose", "--format", "text")

    assert (ran.code == 0) == (token == FAKE_GITHUB_TOKEN)
    assert "secret" not in ran.out + ran.err


def test_the_action_takes_the_runs_tag(github, demo, monkeypatch):
    monkeypatch.setenv("GITHUB_REF", "refs/tags/v1.0")
    monkeypatch.delenv("GH_TOKEN")

    result, outputs = run_publish_action({"wheels": "dist", "untested": "true", "token": FAKE_GITHUB_TOKEN})

    assert not result.failed, result.error
    assert outputs == {"url": github.releases[0]["html_url"], "wheels": str(demo.absolute())}


@pytest.mark.slow
def test_memory_does_not_grow_with_the_wheel(github):
    write_wheel("dist", "demo", files={"demo/data": bytes(400 * 2**20)}, method=0)
    script = (
        "import sys; from cuwheel import cli; code = cli.main(sys.argv[1:]);"
        "print(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0]); sys.exit(code)"
    )
    env = os.environ | {"PYTHONPATH": str(REPO_ROOT / "scripts")}

    done = run_captured(sys.executable, "-c", script, "publish", "dist", "--tag", "v1.0", "--untested", env=env)

    assert done.returncode == 0, done.stderr
    assert int(done.stdout.split()[-1]) < 150 * 1024  # in KiB


@pytest.mark.parametrize("tag", ["v2.0", "2.0", "v1.0rc1", "v1", "Demo-v2.0", "demo/2.0", "python/demo@2.0"])
def test_a_wheel_of_another_version_than_the_tags_stops_every_upload(github, publish, tag):
    write_wheel("dist", "demo", "2.0")
    stray = write_wheel("dist", "demo", "1.1")

    ran = publish("--tag", tag)

    assert ran.code == 2
    assert stray.name in ran.json["error"]
    assert github.requests == []


@pytest.mark.parametrize("tag", ["v1.0.0", "v1.0.post2", "demo-v1.0", "other-v2.0", "cuda-12.8", "20260131", "latest"])
def test_a_tag_that_names_the_wheels_version_or_none_takes_it(github, publish, tag):
    write_wheel("dist", "demo", "1.0.post1+cu128")
    github.tags.add(tag)

    assert statuses(publish("--tag", tag)) == ["uploaded"]


@pytest.mark.parametrize("setting", ["any-version", "rolling"])
def test_a_setting_lets_another_version_in(github, publish, setting):
    write_wheel("dist", "demo", "1.1")
    Path("pyproject.toml").write_text(f"[tool.cuwheel]\n{setting} = true\ndraft = true\n")

    ran = publish()

    assert statuses(ran) == ["uploaded"]
    assert ran.json["publication"]["is_draft"]


def test_without_a_repository_the_error_names_the_flag(publish, demo, monkeypatch):
    monkeypatch.delenv("GITHUB_REPOSITORY")

    assert "--repository OWNER/NAME" in publish().json["error"]
