"""`cuwheel plan`, and `cuwheel report` on what it planned."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from cuwheel.catalog import gpus
from cuwheel.plan import spec, systems
from tests.support.kit import ROOT, sh

pytestmark = pytest.mark.portable
SCHEMA = ROOT / "schemas/cuwheel.schema.json"
FULL = """
os: [linux, windows]
cuda: [11.8, 12.4, 12.8, 13.0]
python: [3.10, 3.12]
arch: [sm_70, sm_90, sm_120]
runners:
  - {labels: [self-hosted, v100], gpu: V100, driver: 535}
  - {labels: [self-hosted, h100], gpu: sm_90, driver: 580.95.05}
  - {labels: [self-hosted, win], os: windows, gpu: RTX 5090, driver: 570, name: desk, optional: true}
exclude:
  - {os: windows, cuda: 11}
  - {python: 3.10, runner: v100}
include:
  - {os: linux-aarch64, cuda: 13.0, python: 3.12}
pull-request:
  os: linux
  cuda: 13.0
  runners: [h100]
"""


@pytest.fixture
def plan(cuwheel):
    def run(text, *flags, pyproject=""):
        Path(".github").mkdir(exist_ok=True)
        Path(".github/cuwheel.yml").write_bytes(text if isinstance(text, bytes) else text.encode())
        Path("pyproject.toml").write_text(pyproject)
        return cuwheel("plan", *flags)

    return run


def jobs(ran, kind, *keys):
    assert ran.code == 0, ran.err
    return [" ".join(job[key] for key in keys).strip() for job in ran.json["matrix"][kind]["include"]]


def dropped(ran):
    return {
        f"{cell['column']} {cell['cuda']}": cell["reason"] for cell in ran.json["cells"] if cell["status"] == "dropped"
    }


def test_it_builds_once_for_each_major_and_tests_every_version_that_can_run(plan):
    ran = plan(FULL)
    assert jobs(ran, "build", "os", "cuda", "python", "arch", "bounds") == [
        *(f"linux 11.8 {python} sm_70, sm_90" for python in ("3.10", "3.12")),
        *(f"linux 12.8 {python} sm_70, sm_90, sm_120 symbols" for python in ("3.10", "3.12")),
        *(f"linux 13.0 {python} sm_90, sm_120" for python in ("3.10", "3.12")),
        "linux-aarch64 13.0 3.12 sm_90, sm_120",
        *(f"windows 12.8 {python} sm_70, sm_90, sm_120 symbols" for python in ("3.10", "3.12")),
        *(f"windows 13.0 {python} sm_90, sm_120" for python in ("3.10", "3.12")),
    ]
    assert [line for line in jobs(ran, "smoke", "runner", "cuda", "build") if "3.12" in line] == [
        "V100 11.8 build-linux-cuda11.8-py3.12",
        "sm_90 11.8 build-linux-cuda11.8-py3.12",
        "V100 12.4 build-linux-cuda12.8-py3.12",
        "sm_90 12.4 build-linux-cuda12.8-py3.12",
        "V100 12.8 build-linux-cuda12.8-py3.12",
        "sm_90 12.8 build-linux-cuda12.8-py3.12",
        "sm_90 13.0 build-linux-cuda13.0-py3.12",
        "desk 12.8 build-windows-cuda12.8-py3.12",
    ]
    assert "V100 3.10" not in jobs(ran, "smoke", "runner", "python")
    assert dropped(ran) == {
        "V100 13.0": "driver 535 is too old: CUDA 13.0 needs driver 580",
        "desk 12.4": "the nvcc of CUDA 12.4 lacks sm_120",
        "desk 13.0": "driver 570 is too old: CUDA 13.0 needs driver 580",
    }
    builders = {job["os"]: (*job["runs_on"], job["interpreter"]) for job in ran.json["matrix"]["build"]["include"]}
    assert (builders["linux-aarch64"], builders["windows"]) == (
        ("ubuntu-24.04-arm", "python3"),
        ("windows-2022", "python"),
    )
    assert len({cell["id"] for cell in ran.json["cells"]}) == len(ran.json["cells"])


def test_a_pull_request_and_a_dispatch_get_smaller_sets(plan):
    assert jobs(plan(FULL, "--section", "pull-request"), "smoke", "id") == [
        "sm_90-linux-cuda13.0-py3.10",
        "sm_90-linux-cuda13.0-py3.12",
    ]
    ran = plan(FULL, "--only-os", "ubuntu-22.04", "--only-cuda", "12; 13", "--only-python", "3.13")
    assert jobs(ran, "build", "id") == ["build-linux-cuda12-py3.13", "build-linux-cuda13-py3.13"]
    assert ran.json["matrix"]["build"]["include"][0]["runs_on"] == ["ubuntu-22.04"]


def test_a_sweep_takes_the_newest_of_each_major_or_the_published_wheels(plan):
    text = "cuda: [12.4, 12.6]\nrunners: {labels: gpu, gpu: A100}\n"
    assert jobs(plan(text, "--section", "sweep"), "smoke", "runner", "cuda", "gpu") == ["cpu 12", "A100 12 sm_80"]
    ran = plan(text + "sweep: {cuda: [12, latest], build: once}", "--section", "sweep")
    assert jobs(ran, "build", "cuda", "majors") == ["12 12", "latest"]
    ran = plan(text, "--section", "sweep", "--published")
    assert (jobs(ran, "build"), jobs(ran, "smoke", "id", "build")) == ([], ["cpu-linux-py3.12", "a100-linux-py3.12"])


@pytest.mark.parametrize(
    ("text", "pyproject", "builds"),
    [
        ("", "", ["13.0 3.12"]),
        ("", "[project]\nrequires-python = '>=3.13'\n[tool.cuwheel]\ncuda = '12.6'", ["12.6 3.13"]),
        ("cuda: [12.10, 12.9]\npython: 3.10", "", ["12.10 3.10"]),
        ("cuda: [12.6, 12, 12.6.3]", "", ["12 3.12"]),
        ("cuda: [12.6, 12.8]\nbuild: each-version", "", ["12.6 3.12", "12.8 3.12"]),
        ("cuda: [13, 12.6, 12.4]\nbuild: once", "", ["12.6 3.12 12, 13"]),
        ("cuda: [12, 13]", "[tool.cuwheel]\nmajors = '12, 13'", ["12 3.12 12, 13"]),
        ("", "[tool.cuwheel]\ncuda = '12.6'\nmajors = [12, 13]", ["12.6 3.12 12, 13"]),
        ("cuda: [11.8, 12, 13]\nbuild: once\narch: [80, 120]", "", ["11.8 3.12 11", "12 3.12 12, 13"]),
        (
            "python: [3.12, 3.10, 3.13t]",
            "[tool.scikit-build]\nwheel.py-api = 'cp310'",
            ["13.0 3.10, 3.12", "13.0 3.13t"],
        ),
        ("python: [3.12, 3.13t]", "[tool.scikit-build.wheel]\npy-api = 'py3'", ["13.0 3.12, 3.13t"]),
        ("python: [3.12, 3.13]", "[tool.meson-python]\nlimited-api = true", ["13.0 3.12, 3.13"]),
        ("python: [3.12, 3.13]", "# py-api = 'py3'", ["13.0 3.12", "13.0 3.13"]),
        ("python: [3.12, 3.13]\nabi: py3", "", ["13.0 3.12, 3.13"]),
    ],
)
def test_the_fewest_builds(plan, text, pyproject, builds):
    assert jobs(plan(text, pyproject=pyproject), "build", "cuda", "python", "majors") == builds


def test_the_examples_are_seen_to_be_abi3(plan):
    for name in ("gemm", "sparse"):
        text = f"project: {json.dumps(str(ROOT / 'examples' / name))}\npython: [3.9, 3.10, 3.13]"
        assert jobs(ran := plan(text), "build", "python") == ["3.10, 3.13"]
        assert set(dropped(ran).values()) == {"the project requires Python >=3.10"}


@pytest.mark.parametrize(
    ("arch", "runner", "reason"),
    [
        ("sm_90", "gpu: A100", "the wheel is built for sm_90, which sm_80 cannot run"),
        ("sm_90a", "gpu: B200", "the wheel is built for sm_90a, which sm_100 cannot run"),
        ("sm_80", "gpu: H100, driver: 535", "driver 535 is too old: sm_90 would compile the PTX of CUDA 12.8, with"),
        ("sm_80", "gpu: H100, driver: 570", None),
        ("sm_80", "gpu: L4, driver: 535", None),
        ("all-major", "gpu: T4, driver: 525", None),
    ],
)
def test_a_gpu_that_the_wheel_cannot_serve_is_dropped(plan, arch, runner, reason):
    ran = plan(f"cuda: 12.8\narch: {arch}\nrunners: [{{labels: gpu, {runner}}}]")
    assert [text[: len(reason)] for text in dropped(ran).values()] == [reason] * bool(reason)
    assert len(jobs(ran, "smoke")) == (reason is None)


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbfcuda: [12.6, 13]\r\npython: [3.10]\r\npull-request:\r\n  os: linux\r\n",
        "cuda: [12.6, 13]\r\npython: [3.10]\r\n".encode("utf-16"),
        "CUDA:\t12.6; 13.x\nPython:\n\t- '3.10'\nPull_Request:\n\tOS: Linux",
        "---\ncuda: |\n  cuda12.6\n  13\npython: cp310 # the oldest\nrunners:\n",
        "cuda: &all 12.6 13\npython: py3.10\nsweep: {cuda: *all}",
    ],
)
def test_a_file_as_people_save_it(plan, text):
    assert jobs(plan(text), "build", "cuda", "python") == ["12.6 3.10", "13 3.10"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("os: linux\n\ncudas: 12", "cuwheel.yml, line 3: 'cudas' is not a key here; did you mean cuda?"),
        (
            "runners:\n- labels: a\n  gpu: 90\n  drvier: 1",
            "line 4: runners: 'drvier' is not a key here; did you mean driver?",
        ),
        ("sweep:\n  pyton: 3.12", "line 2: sweep: 'pyton' is not a key here; did you mean python?"),
        ("cuda: 12\ncuda: 13", "line 2: cuda is given twice"),
        ("python:\n - 3.12\n - 3.1", "line 3: python: '3.1' is not a Python version"),
        ("cuda: [10.2]", "line 1: cuda: CUDA 10.2 cannot be installed"),
        ("os: [linx]", "did you mean linux?"),
        ("build: onec", "did you mean once?"),
        ("cuda: []", "line 1: cuda: the list is empty"),
        ("cuda: {a: b}", "this must be one value"),
        ("- linux", "this must be a table"),
        ("cuda: [12\npython: 3", "line 2: this is not valid YAML"),
        ("cuda: 12\n\x01", "line 2: this is not valid YAML"),
        ("cuda: " + "[" * 5000, "nested too deeply"),
        ("runners: [{gpu: 90}]", "it needs `labels`"),
        ("runners: [{labels: a}]", "a runner needs `gpu`"),
        ("runners: [{labels: a, gpu: Voodoo}]", "'Voodoo' is not a GPU that cuwheel knows"),
        ("runners: [{labels: a, gpu: 90, name: build}]", "the name 'build' is taken"),
        ("runners: [{labels: a, gpu: 90, interpreter: my python}]", "holds a space"),
        ("runners: [{labels: a, gpu: H100}]\nexclude: [{runner: H10}]", "did you mean H100?"),
        ("project: gone", "the project gone is not a folder"),
        ("exclude: [{os: linux}]", "the matrix is empty: every cell is excluded"),
        ("cuda: 13\narch: sm_70", "the matrix is empty: the nvcc of CUDA 13 lacks sm_70"),
        ("os: macos-15", "the matrix is empty: macOS has no CUDA"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_gets_one_error(plan, text, message):
    ran = plan(text)
    assert (ran.code, message in ran.err, "matrix" in ran.json) == (2, True, False), ran.err


def test_256_jobs_are_the_most(plan):
    def text(runners):
        return "runners:\n" + "".join(f"- {{labels: gpu, gpu: 90, name: r{number}}}\n" for number in range(runners))

    assert len(jobs(plan(text(255)), "smoke")) == 255
    assert (ran := plan(text(256))).code == 2
    assert "257 jobs" in ran.err


@pytest.mark.skipif(sys.platform != "linux", reason="the schema needs checking only once")
def test_the_schema_has_the_keys_that_the_planner_reads(tmp_path):
    schema = json.loads(SCHEMA.read_text())
    parts = schema["definitions"]
    tables = [schema, parts["section"], parts["runner"], parts["pattern"], parts["builder"]["anyOf"][1]]
    keys = [spec.KEYS, spec.SECTION_KEYS, spec.RUNNER_KEYS, spec.PATTERN_KEYS, spec.BUILDER_KEYS]
    assert [set(table["properties"]) for table in tables] == list(map(set, keys))
    assert (parts["build"]["enum"], schema["properties"]["abi"]["enum"]) == (list(spec.BUILDS), list(spec.ABIS))
    assert list(schema["properties"]["builders"]["properties"]) == list(systems.SYSTEMS)
    assert [key for table in keys for key in table if f"`{key}`" not in (ROOT / "docs/matrix.md").read_text()] == []
    (tmp_path / "good.yml").write_text(FULL)
    (tmp_path / "bad.yml").write_text(FULL.replace("driver", "drvier"))
    validate = [sys.executable, "-m", "check_jsonschema", "--schemafile", SCHEMA]
    sh(*validate, "good.yml", ROOT / ".github/cuwheel.yml")
    assert b"drvier" in subprocess.run([*validate, "bad.yml"], capture_output=True, check=False).stdout


@pytest.mark.skipif(sys.platform != "linux", reason="it runs Linux's nvcc")
@pytest.mark.parametrize("release", ["12.6", "13.0"])
def test_the_catalog_has_the_targets_that_nvcc_has(cuwheel, release):
    root = cuwheel("toolkit", "install", release).json["toolkit"]["root"]
    offered = set(map(int, re.findall(r"sm_(\d+)", sh(f"{root}/bin/nvcc", "--list-gpu-code"))))
    assert {sm for sm, gpu in gpus.known().items() if gpu.compiled_by(release)} == offered & gpus.known().keys()


@pytest.mark.parametrize(
    ("name", "sm"),
    [("NVIDIA H100 80GB HBM3", 90), ("a100-sxm4", 80), ("A10G", 86), ("GeForce RTX4090", 89), ("RTX A6000", 86)],
)
def test_a_gpu_by_its_name(name, sm):
    assert gpus.of_product(name).sm == sm


class TestReport:
    @pytest.fixture
    def report(self, plan, cuwheel):
        """Two builds, each tested on one runner. Every job passes unless a keyword, its column and CUDA, says else."""

        def run(*flags, runner="", **others):
            planned = plan(f"cuda: [12, 13]\nrunners: [{{labels: gpu, gpu: 90, name: gpu, {runner}}}]")
            (folder := Path("reports")).mkdir()
            (folder / "plan.json").write_text(planned.out)
            for cell in planned.json["cells"]:
                content = others.get(cell["column"] + cell["cuda"], passed())
                if content is not None:
                    (folder / f"{cell['id']}.json").write_text(json.dumps(content))
            ran = cuwheel("report", folder, *flags)
            return ran if "--format" in flags else (ran.code, [c["reason"] or c["status"] for c in ran.json["cells"]])

        return run

    def test_all_cells_pass(self, report):
        assert report() == (0, ["passed"] * 4)

    @pytest.mark.parametrize(
        ("content", "reason"),
        [
            (None, "its job left no report"),
            ({"schema": 1, "ok": False, "error": "the runner is sick"}, "the runner is sick"),
            ({"schema": 1, "ok": True}, "its runner has no GPU, and the matrix file says sm_90"),
            ({"schema": 1, "ok": True, "steps": [{"name": 7}]}, "is not a JSON report of cuwheel's"),
            ([], "is not a JSON report of cuwheel's"),
        ],
    )
    def test_a_cell_that_did_not_pass_is_not_green(self, report, content, reason):
        code, reasons = report(gpu13=content)
        assert (code, reasons[:3], reasons[3].endswith(reason)) == (1, ["passed"] * 3, True)

    def test_another_gpu_does_not_fill_a_cell(self, report):
        assert report(gpu12=passed("sm_86"))[1][1] == "its runner has sm_86, and the matrix file says sm_90"

    def test_an_optional_runner_may_be_absent_and_may_not_fail(self, report, tmp_path):
        assert report(runner="optional: yes", gpu13=None) == (0, [*["passed"] * 3, "its job left no report"])
        (tmp_path / "reports").rename("before")
        assert report(runner="optional: yes", gpu13={"schema": 1, "ok": False})[0] == 1

    def test_two_wheels_of_one_name_cannot_be_released(self, report):
        ran = report("--release", "--format", "text")
        assert (ran.code, "several builds made demo-1.0-py3-none-win_amd64.whl" in ran.out) == (1, True)

    def test_a_jobs_text_stays_text(self, report):
        error = "| <img src=x> [a](b) @someone #12 http://127.0.0.1/"
        text = report("--format", "markdown", gpu13={"schema": 1, "ok": False, "error": error}).out
        assert "\\| \\<img src=x\\> \\[a\\](b) \\@\u2060someone \\#\u206012 http\\://127.0.0.1/" in text


def passed(arch="sm_90"):
    machine = {"driver": "580", "cuda": "13.0", "visible_devices": None, "problem": None, "sick": False}
    return {
        "schema": 1,
        "ok": True,
        "wheels": [{"path": "D:\\a\\demo-1.0-py3-none-win_amd64.whl"}],
        "runner": {**machine, "gpus": [{"index": 0, "name": "GPU", "arch": arch}]},
    }
