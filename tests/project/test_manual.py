"""Test that the manual is true, by running each command and each piece of Python that it shows.

A new example is run without being listed here. Most examples run in the fixture `small_world`, which has small
stand-ins under the names that the manual uses. The examples that call `ship`, which builds and tests a wheel, build the
real projects of examples/ and are slow.

From the shared fixtures and helpers:
- `links` is a folder of wheels that stands in for a package index.
- `publish_demo` writes the wheel `demo` and its dependencies into the folder `links`. `demo` calls the function
  `cublasNew`.
- `publish_cublas` adds a version of cuBLAS with the given functions. A version without `cublasNew` breaks `demo`.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
- `compile_library`, `library_versioned_by_soname` and `standins.compile_standin` compile small shared libraries, and
  `dlls.compile_dll` a DLL.
- `mirrors` writes tiny CUDA toolkits in the layout of NVIDIA's download server, which is the source `redist`.
- `fake_driver` puts a fake NVIDIA driver on LD_LIBRARY_PATH. `zig_cache` is the filled cache of the C compiler zig.
- `serve` starts an HTTP server on loopback.
"""

import json
import os
import re
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import jsonschema
import pytest
import yaml

from cuwheel import config
from cuwheel.analysis.rules import SUMMARIES
from cuwheel.cli.arguments import Arguments
from cuwheel.config.choices import Command
from cuwheel.config.option import options_of
from cuwheel.storage.cache import default_cache_folder
from tests.support import dlls, mirrors, standins
from tests.support.fake_releases import start_fake_github
from tests.support.kit import (
    REPO_ROOT,
    compile_extension,
    compile_library,
    library_versioned_by_soname,
    run_captured,
    run_checked,
    unzip_wheels,
    write_demo_wheel,
    write_script,
    write_wheel,
)
from tests.support.projects import standard_pyproject, write_project
from tests.support.releases import publish_cublas, publish_demo
from tests.support.tools import conda_program

PAGES = [
    REPO_ROOT / "README.md",
    *sorted(REPO_ROOT.glob("docs/**/*.md")),
    *sorted(REPO_ROOT.glob("examples/*/README.md")),
]
# The guides that build a project, each with the example project that it is followed in from top to bottom.
PROJECT_OF_GUIDE = {
    "guides/cmake-or-setuptools.md": "gemm",
    "guides/several-cuda-majors.md": "gemm",
    "guides/torch-extension.md": "rmsnorm",
}
# The commands that cannot be run here, each with its reason.
NOT_RUNNABLE = {
    "python3 scripts/test.py": "it is what runs this",
    r"python scripts\run.py ship examples\gemm": "it needs MSVC",
    "python3 benchmarks/run.py smoke PYTHON": "it needs a GPU",
}
BENCHMARK_COMMANDS = re.findall(r"`(python3 benchmarks/.*?)`", (REPO_ROOT / "docs/benchmarks.md").read_text())
CODE_BLOCK = re.compile(r"(?ms)^```(\w+)\n(.*?)^```")  # its language, and its text
DATE = re.compile(r"\d{4}-\d\d-\d\d")
OLD_CUDA_FOLDER = "/opt/old"  # the manual's name for a folder on LD_LIBRARY_PATH, which here is under tmp_path
# As the real torch does, this loads one library that links the libraries of NVIDIA's packages.
TORCH_INIT = """
import ctypes, os
ctypes.CDLL(os.path.join(os.path.dirname(__file__), "lib", "libtorch_global_deps.so"), ctypes.RTLD_GLOBAL)
"""


class Example(NamedTuple):
    """A script that the manual shows."""

    page: str
    shell: str  # sh or powershell
    script: str
    shown_output: str = ""

    @property
    def ships(self):
        """Whether the script runs `ship`, outside its comments."""
        return bool(re.search(r"\bship\b", re.sub("#.*", "", self.script)))


def name_of(page):
    """Return a page's path, from docs/ if it is there."""
    return page.relative_to(REPO_ROOT).as_posix().removeprefix("docs/")


def read_blocks(page, language):
    """Return the text of each of a page's fenced code blocks in one language."""
    return [text for block_language, text in CODE_BLOCK.findall(page.read_text()) if block_language == language]


def read_examples():
    """Yield each `Example`. A `sh` block is one script. A `console` block has a command, and then its output."""
    for page in PAGES:
        if name_of(page) in PROJECT_OF_GUIDE:
            continue
        for shell in ("sh", "powershell"):
            for block in read_blocks(page, shell):
                yield Example(name_of(page), shell, keep_runnable(block))
        for block in read_blocks(page, "console"):
            command, output = block.removeprefix("$ ").split("\n", 1)
            yield Example(name_of(page), "sh", keep_runnable(command), output)


def keep_runnable(script):
    """Return a script without the lines that cannot be run here."""
    lines = [line for line in script.splitlines() if line.partition("#")[0].strip() not in NOT_RUNNABLE]
    return "\n".join(lines)


def as_parameter(example):
    """Return an example as pytest's parameter. A PowerShell example is slow, as PowerShell is a large download."""
    marks = [pytest.mark.slow] if example.shell == "powershell" else []
    first_line = example.script.splitlines()[0]
    return pytest.param(example, id=f"{example.page}: {first_line[:40]}", marks=marks)


EXAMPLES = [example for example in read_examples() if example.script]


def run_script(script, shell="sh", **variables):
    """Run a script with this checkout as the command `cuwheel`, and return the `CompletedProcess`."""
    command_folder = Path("bin").absolute()
    wrapper = f'#!/bin/sh\nPYTHONPATH="{REPO_ROOT}/scripts" exec "{sys.executable}" -m cuwheel "$@"\n'
    write_script(command_folder / "cuwheel", wrapper)
    env = os.environ | {
        "PATH": os.pathsep.join([str(command_folder), os.path.dirname(sys._base_executable), os.environ["PATH"]]),
        "CUWHEEL_SHELL": shell,
        "POWERSHELL_TELEMETRY_OPTOUT": "1",
        "POWERSHELL_UPDATECHECK": "Off",
        **variables,
    }
    if shell == "powershell":
        return run_captured(conda_program("powershell", "pwsh"), "-NoProfile", "-Command", script, env=env)
    return run_captured("sh", "-ec", script, env=env)


def find_unprinted_lines(shown, printed):
    """Return each line of the manual's output that was not printed. `...` matches any text, and dates always match."""
    printed_lines = DATE.sub("DAY", printed).splitlines()
    unprinted = []
    for line in DATE.sub("DAY", shown).splitlines():
        pattern = ".*".join(re.escape(piece) for piece in line.split("..."))
        if not any(re.fullmatch(pattern, candidate) for candidate in printed_lines):
            unprinted.append(line)
    return unprinted


def write_wheels_and_binaries(links):
    """Write the wheels and the bare libraries that the examples name."""
    publish_demo(links)
    write_wheel(links, "bitsandbytes", tag="py3-none-manylinux_2_28_aarch64")
    write_demo_wheel(links, compile_extension(), name="mypackage", version="1.4")
    write_demo_wheel("dist", compile_extension(), name="mypackage", tag="cp312-cp312-manylinux_2_28_x86_64")
    write_demo_wheel("slim", compile_extension(), name="mypackage")
    uses_cublas = compile_extension("cublasCreate_v2", links=[standins.compile_standin("cublas", 12)])
    write_demo_wheel(".", uses_cublas, name="mypackage", tag="cp312-cp312-linux_x86_64")
    for folder in ("wheelhouse", "old-wheels"):
        write_demo_wheel(folder, compile_extension(), name="mypackage", version="0.9")
    for backend in ("cpu", "cuda"):
        files = {f"mypackage/libmine_{backend}.so": compile_library()}
        write_wheel(f"builds/{backend}", "mypackage", files=files, tag="cp312-cp312-manylinux_2_28_x86_64")
    Path("libfoo.so").write_bytes(
        compile_library(links=(compile_library("libbar.so"), compile_library("libunused.so")))
    )
    Path("foo.dll").write_bytes(dlls.compile_dll("foo.dll", imports={"cublas64_12.dll": ["cublasCreate_v2"]}))


def install_torch(links, venv):
    """Publish a small torch 2.5.1 and the nvJitLink that it needs, and install both in a new virtual environment.

    As in the real torch, libtorch_global_deps.so finds nvJitLink by DT_RUNPATH, so a copy on LD_LIBRARY_PATH wins.
    """
    nvjitlink = library_versioned_by_soname("libnvJitLink.so.12", "__nvJitLinkAddData_12_1", "__nvJitLinkAddData_12_4")
    global_deps = compile_library(
        "libtorch_global_deps.so",
        calls=("__nvJitLinkAddData_12_4",),
        links=(nvjitlink,),
        runpath="$ORIGIN/../../nvidia/nvjitlink/lib",
    )
    torch_files = {"torch/__init__.py": TORCH_INIT, "torch/lib/libtorch_global_deps.so": global_deps}
    wheels = [
        write_wheel(links, "torch", "2.5.1", torch_files, requires=["nvidia-nvjitlink-cu12==12.4.127"]),
        write_wheel(links, "nvidia-nvjitlink-cu12", "12.4.127", {"nvidia/nvjitlink/lib/libnvJitLink.so.12": nvjitlink}),
    ]
    run_checked(sys.executable, "-m", "venv", "--without-pip", venv)
    unzip_wheels(next(venv.glob("lib/*/site-packages")), *wheels)


def write_mirror(mirror):
    """Write a small mirror of NVIDIA's archives: CUDA 12.6 with cuBLAS, for Linux and for Windows, and cuDNN."""
    cublas = {"libcublas": ("12.6.4.1", {"include/cublas_v2.h": ""})}
    mirrors.publish_small_toolkit(mirror, **cublas)
    compiler = {name: ("12.6.1", {}) for name in ("cuda_nvcc", "cuda_cudart", "cuda_cccl")}
    mirrors.publish(mirror, "12.6.3", compiler | cublas, platform="windows-x86_64")
    mirrors.publish(mirror / "cudnn", "9.8.0", {"cudnn": ("9.8.0.87", {"include/cudnn.h": ""})}, variant="cuda12")


@pytest.fixture
def small_world(tmp_path, links, zig_cache, fake_driver):
    """Fill the current folder with small things under the manual's names, and return the variables that lead to them.

    tests/check/test_real_wheels.py has the real torch and bitsandbytes.
    """
    fake_driver()
    write_wheels_and_binaries(links)
    install_torch(links, tmp_path / ".venv")
    write_mirror(tmp_path / "mirror")
    Path(".github").mkdir()
    Path(".github/cuwheel.yml").write_text(read_blocks(REPO_ROOT / "docs/matrix.md", "yaml")[0])
    Path("cache").mkdir()
    Path("cache/zig").symlink_to(zig_cache)
    return {
        "CUWHEEL_NO_INDEX": "1",
        "CUWHEEL_FIND_LINKS": str(links),
        "CUWHEEL_SOURCE": "redist",
        "CUWHEEL_MIRROR": str(tmp_path / "mirror"),
        "CUWHEEL_CACHE_DIR": "cache",
        "VIRTUAL_ENV": str(tmp_path / ".venv"),
    }


@pytest.mark.parametrize("example", [as_parameter(example) for example in EXAMPLES if not example.ships])
def test_a_command_of_the_manual(small_world, links, tmp_path, serve, monkeypatch, example):
    script = example.script
    env = small_world
    old_cuda = tmp_path / "old"
    expected_code = 0
    if "cuwheel init" in script:  # it starts from a project that has no matrix file
        Path(".github/cuwheel.yml").unlink()
        run_checked("git", "init", "-q", "-b", "main")
        write_project(
            tmp_path, {"pyproject.toml": standard_pyproject("setuptools", "setuptools.build_meta"), "k.cu": ""}
        )
        if "--check" in script:
            assert run_script("cuwheel init", **env).returncode == 0
    if example.page == "publish.md":
        start_fake_github(serve, monkeypatch).tags.add("v0.9")
    if "--from-release" in script:
        files = {path.name: path.read_bytes() for path in Path("dist").iterdir()}
        start_fake_github(serve, monkeypatch).add_release("v1.0", files)
    if " sweep " in script:  # `sweep` compares with its last run, which passes here before a new cuBLAS appears
        publish_cublas(links, "12.6.4.1", "cublasOld", "cublasNew")
        assert run_script(script, **env).returncode == 0
        publish_cublas(links, "12.8.3.14", "cublasOld")
        expected_code = 1
    if OLD_CUDA_FOLDER in example.shown_output:  # an old nvJitLink hides the one that torch needs
        old_cuda.mkdir()
        (old_cuda / "libnvJitLink.so.12").write_bytes(
            library_versioned_by_soname("libnvJitLink.so.12", "__nvJitLinkAddData_12_1")
        )
        env = env | {"LD_LIBRARY_PATH": str(old_cuda)}
        expected_code = 1
    if example.shell == "powershell":  # the example only sets variables
        script += "; $env:CUDA_PATH"

    done = run_script(script, example.shell, **env)

    assert done.returncode == expected_code, done.stdout + done.stderr
    assert done.stdout, done.stderr
    printed = done.stdout.replace(str(old_cuda), OLD_CUDA_FOLDER)
    assert find_unprinted_lines(example.shown_output, printed) == [], printed


@pytest.mark.slow
@pytest.mark.parametrize("example", [as_parameter(example) for example in EXAMPLES if example.ships])
def test_a_command_of_the_manual_ships_a_real_wheel(example):
    for name in ("scripts", "examples"):
        shutil.copytree(REPO_ROOT / name, name)
    shutil.copytree(REPO_ROOT / "examples/gemm", "path/to/project")

    done = run_script(
        example.script, CUWHEEL_CACHE_DIR=os.environ.get("CUWHEEL_CACHE_DIR") or str(default_cache_folder())
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.strip().endswith(".whl"), done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("guide", PROJECT_OF_GUIDE)
def test_a_guide_can_be_followed_from_top_to_bottom(guide):
    shutil.copytree(REPO_ROOT / "examples" / PROJECT_OF_GUIDE[guide], ".", dirs_exist_ok=True)
    run_checked("git", "init", "-q", "-b", "main")
    without_settings = Path("pyproject.toml").read_text().partition("[tool.cuwheel]")[0]
    Path("pyproject.toml").write_text(without_settings)
    cache = os.environ.get("CUWHEEL_CACHE_DIR") or str(default_cache_folder())

    for language, text in CODE_BLOCK.findall((REPO_ROOT / "docs" / guide).read_text()):
        if language == "toml":
            Path("pyproject.toml").write_text(without_settings + text)
        elif language == "yaml":
            Path(".github/cuwheel.yml").write_text(text)
        else:
            done = run_script(text, CUWHEEL_CACHE_DIR=cache)
            assert done.returncode == 0, text + done.stdout + done.stderr

    assert list(Path("wheelhouse").glob("*.whl"))


def test_the_python_in_the_manual_runs():
    """The blocks of docs/python.md, in order. The wheel has one warning, and no dependency to ask an index for."""
    write_demo_wheel("dist", compile_extension(runpath="/opt/elsewhere"))
    expected_outputs = [
        "warning unsafe-rpath demo/_core.abi3.so\nwheelhouse/demo-1.0-py3-none-linux_x86_64.whl\n",
        "2 'absent.whl' matches no file, and is not a requirement such as torch==2.5.1\n",
    ]
    env = os.environ | {"PYTHONPATH": str(REPO_ROOT / "scripts")}
    blocks = read_blocks(REPO_ROOT / "docs/python.md", "python")

    outputs = [run_checked(sys.executable, "-c", block, env=env) for block in blocks]

    assert outputs == expected_outputs
    assert Path("wheelhouse/demo-1.0-py3-none-linux_x86_64.whl").is_file()


@pytest.mark.slow
@pytest.mark.parametrize("command", BENCHMARK_COMMANDS)
def test_a_benchmark_prints_its_table(command):
    if command in NOT_RUNNABLE:
        pytest.skip(NOT_RUNNABLE[command])
    without_optional_argument = re.sub(r" .MANIFEST.*", "", command)

    done = run_script(f'cd "{REPO_ROOT}"; {without_optional_argument}')

    print(done.stdout)
    assert done.returncode == 0, done.stderr
    assert "|---|" in done.stdout, done.stderr


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_the_settings_in_the_manual_are_read(cuwheel):
    tables = []
    for page in PAGES:
        tables += [block for block in read_blocks(page, "toml") if "[tool.cuwheel]" in block]

    assert len(tables) > 1
    for table in tables:
        Path("pyproject.toml").write_text(table)
        assert cuwheel("plan").code == 0, table


@pytest.mark.quick
def test_the_manual_covers_every_rule_flag_and_setting():
    rules_page = (REPO_ROOT / "docs/rules.md").read_text()
    settings_page = (REPO_ROOT / "docs/settings.md").read_text()
    reference_page = (REPO_ROOT / "docs/reference.md").read_text()
    options = [*options_of(config.Settings).values(), *options_of(Arguments).values()]

    # `SUMMARIES` is keyed by the name of each rule, a kind of fault that cuwheel reports.
    assert re.findall(r"(?m)^## `(.+)`", rules_page) == list(SUMMARIES)
    assert [option.key for option in options if not re.search(f"`(--)?{option.key}`", settings_page)] == []
    assert [name for name in Command if f"cuwheel {name}" not in reference_page] == []


@pytest.mark.quick
def test_the_matrix_file_in_the_readme_fits_the_schema():
    (matrix,) = read_blocks(REPO_ROOT / "README.md", "yaml")

    jsonschema.validate(yaml.safe_load(matrix), json.loads((REPO_ROOT / "schemas/cuwheel.schema.json").read_text()))


def read_anchors(page):
    """Return the anchors that GitHub makes for a page's headings."""
    titles = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.quick
@pytest.mark.parametrize("page", [*PAGES, REPO_ROOT / "CONTRIBUTING.md"], ids=name_of)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https:)(.*?)\)", page.read_text()):
        file_name, _, anchor = link.partition("#")
        target = page.parent / (file_name or page.name)

        assert target.exists(), link
        if anchor:
            assert anchor in read_anchors(target), link
