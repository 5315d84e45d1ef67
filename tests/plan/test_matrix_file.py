"""Test how `cuwheel plan` reads a matrix file, the YAML file that lists what to build and where to test it.

The tests cover the ways that people save and type the file, their mistakes, and the JSON schema that describes it.

From the shared fixtures and helpers:
- `plan` writes a matrix file, and runs `cuwheel plan` on it.
- `describe_jobs` returns one line for each job, with the values of the named fields and nothing for an empty one.
- Exit code 2 means bad input.
- `FULL_MATRIX` is a large, valid matrix file, whose runners have the key `driver`.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from cuwheel.config.choices import PythonAbi
from cuwheel.plan import containers, matrix_file, runner_entries, systems
from cuwheel.plan.matrix_spec import BuildStrategy, TorchAbi
from tests.support.kit import REPO_ROOT, run_checked
from tests.support.plans import FULL_MATRIX, describe_jobs

pytestmark = pytest.mark.portable  # `portable` tests run on Windows as well as on Linux
SCHEMA_PATH = REPO_ROOT / "schemas/cuwheel.schema.json"
only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the schema needs checking only once")


@pytest.mark.parametrize(
    "matrix",
    [
        # A byte order mark, and Windows line ends.
        b"\xef\xbb\xbfcuda: [12.6, 13]\r\npython: [3.10]\r\npull-request:\r\n  os: linux\r\n",
        "cuda: [12.6, 13]\r\npython: [3.10]\r\n".encode("utf-16"),  # as Windows PowerShell saves it
        # Tabs, capitals, a semicolon and an underscore.
        "CUDA:\t12.6; 13.x\nPython:\n\t- '3.10'\nPull_Request:\n\tOS: Linux",
        # A block of text, prefixes on the versions, a comment and an empty key.
        "---\ncuda: |\n  cuda12.6\n  13\npython: cp310 # the oldest\nrunners:\n",
        "cuda: &all 12.6 13\npython: py3.10\nsweep: {cuda: *all}",  # a YAML anchor and its alias
        "cuda: [cu126, CU13]\npython: 3.10",  # as PyTorch writes it
        # YAML's merge key. A table's own keys win, and then those of the first table that it merges.
        "x-a: &old {cuda: 11, python: 3.10}\n.b: &new {cuda: [12.6, 13], os: mac}\n<<: [*new, *old]\nos: linux",
        "&self\n<<: *self\ncuda: [12.6, 13]\npython: 3.10",
    ],
)
def test_a_file_is_read_as_people_save_it(plan, matrix):
    ran = plan(matrix)

    assert describe_jobs(ran, "build", "cuda", "python") == ["12.6 3.10", "13 3.10"]


@pytest.mark.parametrize(
    ("matrix", "expected_message"),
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
        ("torch: 2", "line 1: torch: '2' is not a torch version"),
        ("torch: latest-0", "'latest-0' is not a torch version"),
        ("cuda: all", "the matrix is empty: `cuda: all` is about the builds of torch, and no `torch` is given"),
        ("swap: lots", "line 1: swap: 'lots' is not a size"),
        ("free-disk: maybe", "line 1: free-disk"),
        ("container: debian:11 --privileged", "is not the name of an image"),
        ("container: {options: --gpus all}", "it needs an `image`"),
        ("container: img:{cdua}", "{cdua} is not a placeholder; did you mean cuda?"),
        ("builders: {windows: {container: img}}", "containers on Linux only"),
        ("label: cu{cuda_nodots}", "label: {cuda_nodots} is not a placeholder"),
        ("exclude: [{cuda: 13, arch: 90}]", "'arch' is not a key here"),
        ("<<: 12", "this must be a table"),
        ("os: macos-15", "the matrix is empty: macOS has no CUDA"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_gets_one_error(plan, matrix, expected_message):
    ran = plan(matrix)

    assert ran.code == 2, ran.err
    assert expected_message in ran.err
    assert "matrix" not in ran.json


@only_on_linux
def test_the_schema_has_the_keys_and_choices_that_the_planner_reads():
    """A "section" changes the matrix for one kind of run, a "builder" builds, and a "pattern" selects jobs."""
    schema = json.loads(SCHEMA_PATH.read_text())
    definitions = schema["definitions"]
    builder_as_table = definitions["builder"]["anyOf"][1]

    assert set(schema["properties"]) == set(matrix_file.TOP_LEVEL_KEYS)
    assert set(definitions["section"]["properties"]) == set(matrix_file.SECTION_KEYS)
    assert set(definitions["pattern"]["properties"]) == set(matrix_file.INCLUDE_KEYS)
    assert set(definitions["container"]["anyOf"][1]["properties"]) == set(containers.CONTAINER_KEYS)
    assert schema["properties"]["torch-abi"]["enum"] == list(TorchAbi)
    assert set(definitions["runner"]["properties"]) == set(runner_entries.RUNNER_KEYS)
    assert set(builder_as_table["properties"]) == set(runner_entries.BUILDER_KEYS)
    assert definitions["build"]["enum"] == list(BuildStrategy)
    assert schema["properties"]["abi"]["enum"] == list(PythonAbi)
    assert list(schema["properties"]["builders"]["properties"]) == list(systems.SYSTEMS)


@only_on_linux
def test_the_manual_names_every_key():
    manual = (REPO_ROOT / "docs/matrix.md").read_text()
    keys = [
        *matrix_file.TOP_LEVEL_KEYS,
        *matrix_file.SECTION_KEYS,
        *matrix_file.INCLUDE_KEYS,
        *containers.CONTAINER_KEYS,
        *runner_entries.RUNNER_KEYS,
        *runner_entries.BUILDER_KEYS,
    ]

    assert [key for key in keys if f"`{key}`" not in manual] == []


@only_on_linux
def test_the_schema_takes_good_files_and_refuses_a_misspelt_key():
    Path("good.yml").write_text(FULL_MATRIX)
    Path("bad.yml").write_text(FULL_MATRIX.replace("driver", "drvier"))
    examples = REPO_ROOT.glob("examples/release-ci/*/cuwheel.yml")
    validate = [sys.executable, "-m", "check_jsonschema", "--schemafile", SCHEMA_PATH]

    run_checked(*validate, "good.yml", REPO_ROOT / ".github/cuwheel.yml", *examples)  # which asserts that it succeeds
    refusal = subprocess.run([*validate, "bad.yml"], capture_output=True, check=False)

    assert b"drvier" in refusal.stdout
