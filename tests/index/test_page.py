"""Use the index's page in a headless Chromium, and run the commands that it gives with the real pip and uv.

The fixture `torch_grid` has the wheels of `demo` for several torches and CUDAs in `dist`, and their index in `site`. A
label is the local part of a version, such as `cu128`. `torches.publish_releases` writes small stand-ins for the builds
of torch on PyPI and on PyTorch's index.

On the page, `#chooser` is the form, `#command` the install command, and `#facts` the description of the chosen wheel.

Among the fixtures, `browser` is a headless Chromium. `fake_driver` puts a stand-in for NVIDIA's driver on
LD_LIBRARY_PATH. `offline` runs a command line with an empty cache and no package index. `serve` starts an HTTP server
on loopback.
"""

import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support import torches
from tests.support.indexes import make_index_handler
from tests.support.kit import run_checked, run_python, write_script, write_wheel
from tests.support.labelled_wheels import write_labelled_wheel
from tests.support.static_sites import installer_variables, list_installed, serve_folder

PYTHON = f"3.{sys.version_info.minor}"
each_installer = pytest.mark.parametrize("installer", ["pip", "uv"])
ODD_TEXT = "</script><img src=x onerror=alert(1)> <!-- $title \"'& ✓"


@pytest.fixture
def run_command(browser, serve, links):
    """Return a function that runs the page's command in a shell, to install into `target`. `links` plays PyPI."""

    def run():
        write_script(Path("bin/pip"), f'#!/bin/sh\nexec "{sys.executable}" -m pip "$@" --target target --no-compile')
        write_script(Path("bin/uv"), f'#!/bin/sh\nexec "{find_uv_bin()}" "$@" --target target -p "{sys.executable}"')
        pypi = f"http://{serve(make_index_handler(links))}/simple"
        variables = installer_variables(PIP_INDEX_URL=pypi, UV_DEFAULT_INDEX=pypi)
        run_checked("sh", "-c", f"PATH=bin:$PATH; {browser.text('#command')}", env=variables)

    return run


@each_installer
@pytest.mark.parametrize(("cuda", "torch", "label"), [("", "2.9.1", "cu128"), ("12.6", "2.9.1+cu126", "cu126")])
def test_the_command_installs_the_wheel_and_its_torch(
    offline, browser, serve, links, torch_grid, run_command, tmp_path, installer, cuda, torch, label
):
    torches.publish_releases(links, tmp_path / "pytorch")
    pytorch_index = "http://" + serve(torches.index_handler(tmp_path / "pytorch"))
    offline("index", torch_grid / "dist", "-o", "site/a folder's $HOME", "--torch-index-url", pytorch_index)

    browser.open(serve_folder(serve, "site") + "/a%20folder's%20$HOME/index.html?from=readme#top")
    browser.fill(python=PYTHON, torch="2.9", cuda=cuda, installer=installer)
    run_command()

    assert browser.text("#command").startswith({"pip": "pip install ", "uv": "uv pip install "}[installer])
    assert f"torch-{torch}" in list_installed("target")
    assert run_python("import demo; print(demo.BUILD)", "target").stdout == f"1.0+{label}torch2.9\n"


@each_installer
def test_a_wheel_that_was_renamed_to_label_it_is_installed_by_its_address(
    offline, browser, serve, run_command, installer
):
    built = write_wheel("dist", "demo", "1.0")
    built.rename(built.with_name(built.name.replace("1.0", "1.0+cu12cxx11abiTRUE")))

    ran = offline("index", "dist", "-o", "site")
    browser.open(serve_folder(serve, "site") + "/")
    browser.fill(installer=installer)
    run_command()

    assert "pip takes it only by its address" in ran.json["warnings"][0]
    assert list_installed("target") == ["demo-1.0"]


def test_the_page_loads_nothing_and_shows_what_the_binaries_need(browser, serve, torch_grid):
    page = serve_folder(serve, torch_grid / "site") + "/"
    size = next(torch_grid.glob("dist/*torch2.11*")).stat().st_size

    browser.open(page)

    assert browser.requests == [page]
    assert browser.errors == []
    assert browser.text("#facts").splitlines()[1::2] == [
        "demo-1.0+cu130torch2.11-py3-none-linux_x86_64.whl",
        "Linux x86-64",
        "any",
        "2.11",
        "13.0",
        "Ampere (8.0, 8.6), Ada (8.9), Hopper (9.0); compiled at first use for Blackwell (10.0, 10.3, 12.0, 12.1)",
        "580+",
        f"{size / 1000:.1f} kB",
        "no test on a GPU is recorded",
    ]


@pytest.mark.parametrize("scripts", [True, False])
@pytest.mark.parametrize("width", [320, 1000])
def test_the_table_is_there_with_and_without_scripts_and_nothing_is_wider_than_the_screen(
    browser, serve, torch_grid, scripts, width
):
    browser.open(serve_folder(serve, torch_grid / "site") + "/", scripts=scripts, width=width)
    links = browser.evaluate("[...document.querySelectorAll('td > a')].map((link) => link.textContent)")

    assert sorted(links) == sorted(path.name for path in torch_grid.glob("dist/*"))
    assert "demo-1.0+cu130torch2.11" in browser.text("main")
    assert bool(browser.text("#chooser")) == scripts
    assert browser.evaluate("document.documentElement.scrollWidth") <= width


def test_odd_text_stays_text(offline, browser, serve):
    for name in ("demo", "other"):
        path = write_wheel("dist", name, "1.0")
        with zipfile.ZipFile(path) as archive:
            members = {member: archive.read(member) for member in archive.namelist()}
        with zipfile.ZipFile(path, "w") as archive:
            for member, content in members.items():
                archive.writestr(member, content.replace(b"\nName:", f"\nSummary: {ODD_TEXT}\nName:".encode()))
    odd_file = next(Path("dist").glob("demo*")).rename("dist/demo-1.0-1<b>#'&-py3-none-linux_x86_64.whl")
    write_wheel("dist", "demo", "0.9")
    ran = offline("index", "dist", "-o", "site", "--yank", "demo==0.9", "--yank-reason", ODD_TEXT)

    browser.open(serve_folder(serve, "site") + "/")

    assert ran.code == 0
    assert browser.errors == []
    assert browser.evaluate("document.querySelectorAll('img, b').length") == 0
    assert browser.evaluate("document.querySelector('.reason').textContent") == f"Yanked: {ODD_TEXT}"
    assert browser.text("main").count(ODD_TEXT) == 2  # the two summaries
    assert browser.text("#facts dd") == odd_file.name
    browser.fill(project="other")
    assert browser.text("#command").startswith("pip install other==1.0 ")


PASTED = {
    "| NVIDIA-SMI 551.23   Driver Version: 551.23   CUDA Version: 12.4 |\r\n| GPU  Name    TCC/WDDM  | Bus-Id |\r\n"
    "|   0  NVIDIA GeForce RTX 3060 Ti   WDDM  | 0:01 |\r\ntorch      2.9.0\r\n": (
        "Found: Windows x86-64, torch 2.9, CUDA none, Ampere (8.6), driver 551. Choose your Python above."
    ),
    "GPU 0: NVIDIA A100-SXM4-80GB (UUID: GPU-1)\nGPU 1: NVIDIA\xa0L40S\nPython 3.13.1 free-threading build": (
        "Found: Python 3.13t, sm_80 and sm_89."
    ),
    "nvidia-cuda-runtime==13.4.9\npytorch-lightning==2.5.0\ntorch==2.19.0\nPython 3.16.0a1": (
        "Found: Python 3.16, torch 2.19, CUDA 13.4."
    ),
    "|   0  NVIDIA\xa0GH200    On | Persistence-M": "Found: Linux aarch64, Hopper (9.0). Choose your Python above.",
    "bash: nvidia-smi: command not found": "Nothing in this text names a GPU, a driver, a Python or a torch.",
}


def test_what_is_pasted_is_understood(browser, serve, torch_grid):
    browser.open(serve_folder(serve, torch_grid / "site") + "/")

    for text, understood in PASTED.items():
        browser.evaluate(f"fields.pasted.value = {text!r}; showPasted()")
        assert browser.text("#understood") == understood


def test_the_gpus_of_passed_tests_are_shown_for_those_very_bytes(offline, browser, serve, fake_driver):
    """`smoke` tests a wheel on the GPU, and the two flags leave out its further trials. It fails on the sm_80."""
    tested = write_labelled_wheel("dist", "1.0+cu126", cuda="12.6", targets="sm_90")
    Path("reports").mkdir()
    for sm, code in (("90", 0), ("80", 1)):
        fake_driver(sm)
        ran = offline("smoke", tested, "--no-old-cuda", "--no-lowest")
        assert ran.code == code, ran.out
        Path(f"reports/{sm}.json").write_text(ran.out)
    write_labelled_wheel("rebuilt", "1.0+cu126", cuda="12.6", targets="sm_90 sm_80")

    offline("index", "dist", "-o", "site", "--reports", "reports")
    offline("index", "dist", "-o", "site")
    browser.open(serve_folder(serve, "site") + "/")
    rebuilt = offline("index", "rebuilt", "-o", "site", "--reports", "reports", "--replace")

    assert browser.text("td[data-title='Tested on']") == "Fake 90"
    assert "no report has the hash of a listed wheel" in rebuilt.json["warnings"][0]
    assert "Fake 90" not in Path("site/index.html").read_text("utf-8")
