"""Each command that the manual shows, run as it is written. A new one is run without being listed here."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cuwheel.storage.cache import default_root
from tests.support import dlls, mirrors, standins
from tests.support.kit import ROOT, extension, library, package, wheel
from tests.support.releases import publish_cublas, publish_demo
from tests.support.tools import conda_program

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
CANNOT = {
    "python3 scripts/test.py": "it is what runs this",
    r"python scripts\run.py ship examples\gemm": "it needs MSVC",
    "python3 benchmarks/run.py smoke PYTHON": "it needs a GPU",
}
CP312 = "cp312-cp312-{}_x86_64".format


def blocks(page, *kinds):
    return [text for kind, text in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text()) if kind in kinds]


def commands(page):
    """A `sh` block is one script. In a `console` block, what follows the command is its output."""
    found = [("sh", text, "") for text in blocks(page, "sh")]
    found += [("pwsh", text, "") for text in blocks(page, "powershell")]
    found += [("sh", *text.removeprefix("$ ").split("\n", 1)) for text in blocks(page, "console")]
    for shell, text, output in found:
        lines = [line for line in text.splitlines() if line.partition("#")[0].strip() not in CANNOT]
        if lines:
            real = re.search(r"\bship\b", re.sub("#.*", "", text)) or shell == "pwsh"
            name = f"{page.name}: {lines[0][:40]}"
            yield pytest.param(shell, "\n".join(lines), output, id=name, marks=[pytest.mark.slow] * bool(real))


def run(script, shell="sh", **env):
    (folder := Path("bin").absolute()).mkdir(exist_ok=True)
    (folder / "cuwheel").write_text(f'#!/bin/sh\nPYTHONPATH="{ROOT}/scripts" exec "{sys.executable}" -m cuwheel "$@"\n')
    (folder / "cuwheel").chmod(0o755)
    path = os.pathsep.join([str(folder), os.path.dirname(sys._base_executable), os.environ["PATH"]])
    command = ["sh", "-ec"] if shell == "sh" else [conda_program("powershell", "pwsh"), "-NoProfile", "-Command"]
    quiet = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    env = os.environ | {"PATH": path, "CUWHEEL_SHELL": shell.replace("pwsh", "powershell"), **quiet, **env}
    return subprocess.run([*command, script], env=env, capture_output=True, text=True, check=False)


@pytest.fixture
def world(tmp_path, links, zig_cache, fake_driver):
    """Small things under the names that the manual uses. test_real_wheels.py has the real torch and bitsandbytes."""
    fake_driver()
    publish_demo(links)
    torch = wheel(links, "torch", "2.5.1", {"torch/__init__.py": ""})
    wheel(links, "bitsandbytes", tag="py3-none-manylinux_2_28_aarch64")
    for folder, version, tag in (("dist", "1.0", CP312("manylinux_2_28")), (links, "1.4", "py3-none-linux_x86_64")):
        package(folder, extension(), name="mypackage", version=version, tag=tag)
    cublas = extension("cublasCreate_v2", links=[standins.standin("cublas", 12)])
    package(".", cublas, name="mypackage", tag=CP312("linux"))
    for folder in ("wheelhouse", "old-wheels"):
        package(folder, extension(), name="mypackage", version="0.9")
    Path("libfoo.so").write_bytes(library(links=(library("libbar.so"), library("libunused.so"))))
    Path("foo.dll").write_bytes(dlls.dll("foo.dll", imports={"cublas64_12.dll": ["cublasCreate_v2"]}))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    shutil.unpack_archive(torch, next(Path(".venv").glob("lib/*/site-packages")), "zip")
    more = {"libcublas": ("12.6.4.1", {"include/cublas_v2.h": ""})}
    mirrors.small(mirror := tmp_path / "mirror", **more)
    windows = {name: ("12.6.1", {}) for name in ("cuda_nvcc", "cuda_cudart", "cuda_cccl")}
    mirrors.publish(mirror, "12.6.3", windows | more, platform="windows-x86_64")
    mirrors.publish(mirror / "cudnn", "9.8.0", {"cudnn": ("9.8.0.87", {"include/cudnn.h": ""})}, variant="cuda12")
    Path(".github").mkdir()
    Path(".github/cuwheel.yml").write_text(blocks(ROOT / "docs/matrix.md", "yaml")[0])
    Path("cache").mkdir()
    Path("cache/zig").symlink_to(zig_cache)
    settings = {"NO_INDEX": 1, "FIND_LINKS": links, "SOURCE": "redist", "MIRROR": mirror, "CACHE_DIR": "cache"}
    return {f"CUWHEEL_{name}": str(value) for name, value in settings.items()} | {"VIRTUAL_ENV": f"{tmp_path}/.venv"}


@pytest.mark.parametrize(("shell", "script", "output"), [one for page in PAGES for one in commands(page)])
def test_a_command_of_the_manual(request, links, shell, script, output):
    if re.search(r"\bship\b", re.sub("#.*", "", script)):
        for name in ("scripts", "examples"):
            shutil.copytree(ROOT / name, name)
        shutil.copytree(ROOT / "examples/gemm", "path/to/project")
        done = run(script, CUWHEEL_CACHE_DIR=os.environ.get("CUWHEEL_CACHE_DIR") or str(default_root()))
        assert (done.returncode, done.stdout.strip().endswith(".whl")) == (0, True), done.stdout + done.stderr
        return
    env = request.getfixturevalue("world")
    if " sweep " in script:
        publish_cublas(links, "12.6.4.1", "cublasOld", "cublasNew")
        assert run(script, **env).returncode == 0
        publish_cublas(links, "12.8.3.14", "cublasOld")
    done = run(script + "; $env:CUDA_PATH" * (shell == "pwsh"), shell, **env)
    assert (done.returncode, bool(done.stdout)) == (int(" sweep " in script), True), done.stdout + done.stderr
    shown = [re.sub(r"\d{4}-\d\d-\d\d", "DAY", text).splitlines() for text in (output, done.stdout)]
    assert "torch" in script or [line for line in shown[0] if line not in (*shown[1], "...")] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", re.findall(r"`(python3 benchmarks/.*?)`", (ROOT / "docs/benchmarks.md").read_text())
)
def test_a_benchmark_prints_its_table(command):
    if command in CANNOT:
        pytest.skip(CANNOT[command])
    done = run(f'cd "{ROOT}"; {re.sub(r" .MANIFEST.*", "", command)}')
    print(done.stdout)
    assert (done.returncode, "|---|" in done.stdout) == (0, True), done.stderr


def test_the_settings_in_the_manual_are_read(cuwheel):
    tables = [text for page in PAGES for text in blocks(page, "toml") if "[tool.cuwheel]" in text]
    for text in tables:
        Path("pyproject.toml").write_text(text)
        assert cuwheel("plan").code == 0, text
    assert len(tables) > 1


def test_the_readme_shows_the_starter():
    assert (ROOT / "workflows/build-and-test.yml").read_text() in blocks(ROOT / "README.md", "yaml")


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def anchors(path):
        titles = re.findall(r"(?m)^#+ (.*)", path.read_text())
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}

    links = (link.partition("#") for link in re.findall(r"\]\((?!https:)(.*?)\)", page.read_text()))
    targets = [(page.parent / name if name else page, anchor) for name, _, anchor in links]
    assert [(path, at) for path, at in targets if not path.exists() or (at and at not in anchors(path))] == []
