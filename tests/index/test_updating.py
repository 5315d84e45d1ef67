"""Add to an index, yank from it, and give it bad input.

`list_sound_wheels` follows every link of an index, and asserts that each file is there and has its hash.

The fixture `offline` runs a command line with an empty cache and no package index.

Exit code 2 means that the input is bad, and 3 that the machine or a server failed.

An index is a folder of static pages. Its "manifest", cuwheel-index.json, has a record of each wheel. A "label" is a
wheel's local version, such as cu128, and each gets an index of its own in a subfolder. A "variant" is a wheel of PEP
825.
"""

import errno
import json
from pathlib import Path

import pytest

from cuwheel.config import Settings
from cuwheel.index import index
from cuwheel.storage import files
from tests.support.kit import write_wheel
from tests.support.static_sites import list_sound_wheels, read_all_files, read_links

# As the first release with an index wrote it, with only the fields that every record must have.
SCHEMA_1 = {"schema": 1, "wheels": [{"filename": "old-1.0-py3-none-any.whl", "sha256": "a" * 64, "size": 1}]}


@pytest.fixture
def add(offline):
    """Return a function that runs `index` on the folder `site`."""
    return lambda *arguments: offline("index", *arguments, "-o", "site")


def test_runs_add_up_and_repeating_one_changes_no_file(add):
    first = write_wheel("first", "Demo.Package", "1.0")
    second = write_wheel("second", "demo-package", "1.1")
    add(first)
    ran = add(second)
    times = {path: path.stat().st_mtime_ns for path in read_all_files("site")}

    again = add(first, second)

    assert ran.step("index")["reason"] == "1 added; site lists 2 wheels"
    assert again.step("index")["reason"] == "nothing new; site lists 2 wheels"
    assert list(read_links("site/simple/demo-package/index.html")) == [first.name, second.name]
    assert {path: path.stat().st_mtime_ns for path in read_all_files("site")} == times


@pytest.mark.parametrize(("name", "version"), [("demo", "1.0+cu128"), ("DEMO", "1.0.0+CU128")])
def test_other_bytes_under_a_listed_name_need_replace(add, name, version):
    listed = write_wheel("first", "demo", "1.0+cu128")
    other = write_wheel("second", name, version, {"demo.py": ""})
    add(listed)
    before = read_all_files("site")

    refused = add(write_wheel("second", "innocent"), other)
    together = add(listed, other, "--replace")

    assert (refused.code, together.code) == (2, 2)
    assert "with other bytes" in refused.json["error"]
    assert read_all_files("site") == before
    assert add(other, "--replace").json["index"]["replaced"] == [other.name]
    assert [path.read_bytes() for path in Path("site").rglob("*.whl")] == [other.read_bytes()]
    assert list_sound_wheels("site") == {other.name}


def test_a_yank_outlasts_listing_the_wheel_again_until_it_is_undone(add):
    names = [write_wheel("dist", "demo", version).name for version in ("1.0+cpu", "1.0+cu128", "1.1")]

    yanked = add("dist", "--yank", "Demo==1.0")
    add("dist")
    unyanked = add("--unyank", f"dist/{names[0]}")

    assert yanked.json["index"]["yanked"] == names[:2]
    assert unyanked.json["index"]["unyanked"] == names[:1]
    assert [link.get("data-yanked") for link in read_links("site/find-links.html").values()] == [None, "", None]


def test_requires_python_is_on_the_link(add, monkeypatch):
    metadata = "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\nRequires-Python: >=3.10,\n <4\n"
    monkeypatch.setattr("tests.support.kit._metadata_text", lambda *_: metadata)

    add(write_wheel("dist", "demo"))

    assert 'data-requires-python="&gt;=3.10, &lt;4"' in Path("site/simple/demo/index.html").read_text()


def test_labels_that_would_clash_with_the_index_get_another_folder(add):
    labels = ("simple", "index.html", "AUX", "CU_128", "find.links.html")
    names = {write_wheel("dist", "demo", version).name for version in ("1.0", *(f"1.0+{label}" for label in labels))}

    ran = add("dist")

    folders = ["cu.128", "find.links.html", "label-aux", "label-index.html", "label-simple", "simple"]
    assert ran.json["index"]["indexes"] == folders
    assert list_sound_wheels("site") == names


@pytest.mark.parametrize(
    ("filename", "message"),
    [
        ("..-1.0-py3-none-any.whl", "no project of that name"),
        ("demo-1.0+..-py3-none-any.whl", "is not a wheel"),
        ("demo-1.0-1\\x-py3-none-any.whl", "a character that no wheel's name has"),
        ("other-1.0-py3-none-any.whl", "its metadata says that it is 'demo' '1.0'"),
        ("demo-2.0-py3-none-any.whl", "its metadata says that it is 'demo' '1.0'"),
    ],
)
def test_a_name_that_no_installer_takes_is_refused(add, filename, message):
    ran = add(write_wheel("dist", "demo").rename(Path("dist", filename)))

    assert ran.code == 2
    assert message in ran.json["error"]
    assert not Path("site").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--base-url", "example.test/wheels"], "must be the address of a folder"),
        (["--base-url", "http://127.0.0.1:9/wheels?key=1"], "must be the address of a folder"),
        (["--base-url", "http://me:secret@127.0.0.1:9/wheels"], "has a login in it"),
        (["--yank", "demo==3"], "matches no wheel"),
        (["--unyank", "other"], "matches no wheel"),
        (["--yank-reason", "broken"], "no effect without --yank"),
        (["--reports", "absent.json"], "neither a JSON report nor a folder"),
    ],
)
def test_a_bad_flag_changes_nothing(add, flags, message):
    add(write_wheel("first", "demo", "1.0"))
    before = read_all_files("site")

    ran = add(write_wheel("second", "demo", "2.0"), *flags)

    assert ran.code == 2
    assert message in ran.json["error"]
    assert read_all_files("site") == before


@pytest.mark.parametrize("page", ["index.html", "find-links.html", "simple/index.html", "cu128/demo/index.html"])
def test_a_page_that_cuwheel_did_not_write_is_kept(add, offline, page):
    Path("site", page).parent.mkdir(parents=True)
    Path("site", page).write_text("<h1>Mine</h1>")
    before = read_all_files("site")

    ran = add(write_wheel("dist", "demo", "1.0+cu128"))

    assert ran.code == 2
    assert "was not written by cuwheel" in ran.json["error"]
    assert read_all_files("site") == before
    assert offline("index", "dist", *ran.json["error"].split()[-2:]).code == 0  # what the message suggests


def test_an_index_inside_another_is_left_alone(add, offline):
    inner = write_wheel("inner", "demo", "2.0.dev1")
    offline("index", inner, "-o", "site/nightly")
    before = read_all_files("site/nightly")

    assert add(write_wheel("dist", "demo")).code == 0
    assert add(write_wheel("dist", "demo", "1.0+nightly")).code == 2
    assert read_all_files("site/nightly") == before


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (None, "is gone"),
        ("", "is damaged"),
        ("<<<<<<< HEAD\n", "is damaged"),
        (json.dumps(SCHEMA_1 | {"schema": 2}), "a newer cuwheel"),
        (json.dumps(SCHEMA_1).replace("old-", "../old-"), "is damaged"),
        (json.dumps(SCHEMA_1).replace('"size"', '"subfolder": "..", "size"'), "is damaged"),
        (json.dumps(SCHEMA_1).replace('"size"', '"variant_json": "[]", "size"'), "is damaged"),
        # `gpus` must map architectures, such as sm_90, to the oldest driver that runs the wheel on each.
        (json.dumps(SCHEMA_1).replace('"size"', '"needs": {"gpus": {"H100": 1}}, "size"'), "is damaged"),
    ],
)
def test_a_manifest_that_cannot_be_used_is_not_written_over(add, manifest, message):
    add(write_wheel("first", "demo", "1.0"))
    Path("site/cuwheel-index.json").unlink()
    if manifest is not None:
        Path("site/cuwheel-index.json").write_text(manifest)
    before = read_all_files("site")

    ran = add(write_wheel("second", "demo", "2.0"))

    assert ran.code == 2
    assert message in ran.json["error"]
    assert read_all_files("site") == before


def test_the_first_schema_of_the_manifest_is_read_as_windows_saves_it_too(add):
    Path("site").mkdir()
    Path("site/cuwheel-index.json").write_text(json.dumps(SCHEMA_1, indent=1), "utf-16", newline="\r\n")

    add(write_wheel("dist", "demo"))

    assert list(read_links("site/simple/index.html")) == ["demo", "old"]


def test_a_full_disk_leaves_no_half_added_wheel(add, monkeypatch):
    add(write_wheel("first", "demo", "1.0"))
    before = read_all_files("site")
    real_rename = files.rename

    def rename(source, destination):
        if destination.name == "cuwheel-index.json":
            raise OSError(errno.ENOSPC, "No space left on device", str(destination))
        real_rename(source, destination)

    monkeypatch.setattr(files, "rename", rename)

    assert add(write_wheel("second", "demo", "2.0")).code == 3
    assert read_all_files("site") == before


@pytest.mark.portable
def test_python_can_call_it_with_plain_strings():
    path = write_wheel("dist", "demo", "1.0+cu128", tag="py3-none-win_amd64")

    result = index("dist", "site", Settings(no_index=True, cache_dir="cache"), yank="demo==1.0")

    assert result.index.added == result.index.yanked == [path.name]
    assert list_sound_wheels("site") == {path.name}


def test_a_link_moves_only_on_request_and_is_then_reported(add):
    path = write_wheel("dist", "demo")
    add(path, "--base-url", "https://example.org/a")
    before = read_all_files("site")

    assert add(path).step("index")["reason"].startswith("nothing new")
    assert read_all_files("site") == before
    assert add(path, "--base-url", "https://example.org/b").json["index"]["moved"] == [path.name]
    assert "for want of --base-url" in add(write_wheel("new", "demo", "2.0")).json["warnings"][0]
    assert not list(Path("site").rglob(path.name))
    assert add(path, "--base-url", "none").step("index")["reason"].startswith("1 moved")
    assert list(Path("site").rglob(path.name))


def test_yanking_in_the_wrong_folder_says_so_and_makes_none(add, offline):
    add(write_wheel("dist", "demo"))

    assert "there is no index in typo" in offline("index", "-o", "typo", "--yank", "demo==1.0").json["error"]
    assert "give it as -o site" in offline("index", "site", "--yank", "demo==1.0").json["error"]
    assert not Path("typo").exists()
    assert not Path("wheelhouse").exists()


def test_a_bare_name_yanks_every_version_of_that_project(add):
    paths = [write_wheel("dist", "demo", "1.0"), write_wheel("dist", "demo", "2.0rc1")]
    add(*paths, write_wheel("dist", "demo-extra"))

    assert set(add("--yank", "Demo").json["index"]["yanked"]) == {path.name for path in paths}


def test_a_wheel_that_needs_no_variant_is_named(add):
    assert "needs no variant" in add(write_wheel("dist", "demo"), "--variants").json["warnings"][0]
