"""Dependencies from a package index."""

import gzip
import io
import os
import tarfile

import pytest

from tests.support import samples
from tests.support.indexes import index_of
from tests.support.kit import extension, library, package, wheel


@pytest.fixture
def index(serve, links, monkeypatch):
    handler = index_of(links)
    handler.host = serve(handler)
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", f"http://{handler.host}/simple")
    monkeypatch.setenv("CUWHEEL_CACHE_DIR", str(links.parent / "cache"))
    return handler


@pytest.fixture
def demo(links, tmp_path):
    samples.cublas_wheels(links)
    wheel(links, "bystander", files={"bystander/libunrelated.so": library("libunrelated.so")})
    return samples.uses_cublas(tmp_path, "cublasNew", ["bystander", "nvidia-cublas-cu12"], rpath=samples.TO_CUBLAS)


@pytest.mark.parametrize("ranges", [True, False])
def test_only_providers_are_downloaded_once_and_only_their_facts_kept(cuwheel, index, demo, tmp_path, ranges):
    index.ranges = ranges
    first = cuwheel("check", demo)
    assert first.found == cuwheel("check", demo).found == ["error[loose-bound]"]
    assert len(index.downloads) == len(set(index.downloads))
    assert {name.partition("-")[0] for name in index.downloads} == {"nvidia_cublas_cu12"}
    assert not list((tmp_path / "cache").rglob("*.whl"))


@pytest.mark.parametrize("ranges", [True, False])
def test_a_filled_cache_works_without_the_index(cuwheel, index, demo, links, ranges):
    index.ranges = ranges
    demo = demo.rename(links / demo.name)
    online = cuwheel("check", "demo==1.0")
    for file in links.iterdir():
        file.unlink()
    offline = cuwheel("check", "demo==1.0", "--no-index")
    assert (offline.code, offline.wheel["findings"]) == (1, online.wheel["findings"])


def test_a_dependency_that_cannot_be_had_makes_the_check_incomplete(cuwheel, index, tmp_path):
    ran = cuwheel("check", package(tmp_path, extension(runpath="/opt"), ["absent"]))
    assert (ran.code, ran.json["ok"], ran.found) == (3, False, ["warning[unsafe-rpath]"])
    assert "incomplete" in ran.step("check")["reason"]
    assert "absent" in ran.wheel["incomplete"][0]


@pytest.mark.parametrize(("faults", "code"), [([429, "dropped", 503], 1), (["altered"], 3), ([404], 3)])
def test_a_download_is_retried_and_verified(cuwheel, index, demo, faults, code):
    index.faults = faults
    assert cuwheel("check", demo).code == code


def test_an_sdist_is_never_built(cuwheel, index, links, tmp_path):
    with tarfile.open(links / "source-1.0.tar.gz", "w:gz") as archive:
        script = f"open({str(tmp_path / 'built')!r}, 'w')".encode()
        (info := tarfile.TarInfo("source-1.0/setup.py")).size = len(script)
        archive.addfile(info, io.BytesIO(script))
    assert cuwheel("check", package(tmp_path, extension(), ["source"])).code == 0
    assert cuwheel("check", package(tmp_path, extension(links=[library("libsource.so")]), ["source"])).code == 3
    assert not (tmp_path / "built").exists()


@pytest.mark.parametrize("where", ["pip.conf", "uv.toml", "flag"])
def test_credentials_work_and_stay_out_of_output_and_cache(cuwheel, index, demo, tmp_path, monkeypatch, where):
    index.login, url = b"user:s3cret", f"http://user:s3cret@{index.host}/simple"
    monkeypatch.delenv("PIP_INDEX_URL")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    (tmp_path / where).write_text(
        {"pip.conf": f"[global]\nindex-url = {url}", "uv.toml": f'index-url = "{url}"'}.get(where, "")
    )
    flags = ["--verbose", *(["--index-url", url] if where == "flag" else [])]
    good, bad = (
        cuwheel("check", demo, *flags),
        cuwheel("check", package(tmp_path / "x", extension(), ["absent"]), *flags),
    )
    assert (good.found, bad.code) == (["error[loose-bound]"], 3)
    kept = "".join(gzip.decompress(path.read_bytes()).decode() for path in (tmp_path / "cache").rglob("*.json.gz"))
    assert "s3cret" not in good.out + good.err + bad.out + bad.err + kept


def test_a_damaged_cache_entry_is_made_again(cuwheel, index, demo, tmp_path):
    before = cuwheel("check", demo).wheel["findings"]
    for number, path in enumerate((tmp_path / "cache").rglob("*.json.gz")):
        path.write_bytes([path.read_bytes()[:20], gzip.compress(b"[]"), b""][number % 3])
    assert cuwheel("check", demo).wheel["findings"] == before


def test_a_requirement_is_fetched_for_the_platform_asked_for(cuwheel, index, links):
    for tag in ("cp310-cp310-manylinux_2_28_aarch64", "cp312-cp312-manylinux_2_28_aarch64", "cp312-cp312-win_amd64"):
        wheel(links, "demo", tag=tag)
    ran = cuwheel("check", "demo", "--platform", "manylinux_2_28_aarch64", "--python-version", "3.12")
    assert ran.path.name == "demo-1.0-cp312-cp312-manylinux_2_28_aarch64.whl"
    assert cuwheel("check", "demo==2").code == 2


def test_a_dropped_download_goes_on_where_it_stopped(cuwheel, index, demo):
    index.faults = ["dropped"] * 9
    assert cuwheel("check", demo).found == ["error[loose-bound]"]
    assert len(index.downloads) == len(set(index.downloads))
