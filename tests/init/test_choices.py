"""What `init` reads from a project and its repository, and what it chooses from that.

`cuwheel init` writes a project's settings, its workflows, and its matrix file, which lists what those build and test.
`cuwheel plan` turns that file into jobs. A "label" is a wheel's local version, such as cu128. In the matrix file,
`latest-2` means the two newest releases of torch, and an "axis" is one of its lists.

From the shared fixtures and helpers:
- `MATRIX_FILE` and `WHEELS_WORKFLOW` are the paths of the matrix file and of the workflow that builds. `USES_REFERENCE`
  is a value for --uses.
- `describe_jobs` returns one line for each `build` or `smoke` (test) job, with the values of the named fields.
- `next_steps` returns the advice that `init` printed, and `read_all_files` the content of every file in the folder.
- `replace_in_file` replaces a piece of a file's text. `config.load({})` reads the project's settings, as a run without
  flags does.
- The matrix file's sections `pull-request` and `sweep` change it for pull requests and for the scheduled check. A run's
  `json["setup"]["found"]` says what `init` found out about the project, by topic.
"""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from cuwheel import config
from tests.support.kit import REPO_ROOT
from tests.support.plans import describe_jobs, list_jobs
from tests.support.projects import standard_pyproject, write_project
from tests.support.setups import (
    MATRIX_FILE,
    USES_REFERENCE,
    WHEELS_WORKFLOW,
    git,
    next_steps,
    read_all_files,
    replace_in_file,
)

PLAIN = standard_pyproject("setuptools", "setuptools.build_meta")
WITH_CMAKE = standard_pyproject("scikit-build-core", "scikit_build_core.build")
ALL_GPUS = ("sm_75", "sm_80", "sm_90", "sm_100", "sm_120")


def read(path):
    """Return a YAML file, with every value as text."""
    return yaml.load(Path(path).read_text("utf-8"), yaml.BaseLoader)


@pytest.fixture
def set_up(cuwheel, tmp_path):
    """Return a function that writes a project's files, runs `init`, and returns the run."""
    (tmp_path / ".git").mkdir()

    def run(files, *arguments):
        write_project(tmp_path, files)
        ran = cuwheel("init", *arguments, "--uses", USES_REFERENCE)
        assert ran.code == 0, ran.err
        return ran

    return run


def test_a_plain_project_gets_one_build_for_all_pythons_and_no_label(set_up, cuwheel):
    set_up({"pyproject.toml": PLAIN})

    builds = describe_jobs(cuwheel("plan"), "build", "os", "cuda", "python", "label")
    assert builds == ["linux 12.8 3.10, 3.11, 3.12, 3.13, 3.14"]
    assert describe_jobs(cuwheel("plan", "--section", "pull-request"), "build", "python") == ["3.12"]
    assert describe_jobs(cuwheel("plan", "--section", "sweep"), "build", "cuda", "python") == ["12 3.12"]
    assert config.load({}).manylinux == "2_28"
    assert config.load({}).arch == ALL_GPUS


def test_the_comments_of_the_matrix_file_can_be_followed(set_up, cuwheel):
    set_up({"pyproject.toml": PLAIN + "requires-python = '==3.12.*'"})
    replace_in_file(MATRIX_FILE, "# runners:\n#", "runners:\n")
    replace_in_file(MATRIX_FILE, "# cpu-tests", "cpu-tests")
    replace_in_file(MATRIX_FILE, "cuda: [12.8]", "build: once\ncuda: [12.8, 13.0]")

    ran = cuwheel("plan")

    assert describe_jobs(ran, "build", "cuda", "label") == ["12.8"]
    assert {job["runs_on"][-1] for job in list_jobs(ran, "smoke")} == {"h100", "ubuntu-24.04"}


@pytest.mark.parametrize("setup_py", ["", "import torch"])
def test_the_matrix_file_fits_the_schema_that_it_names(set_up, setup_py):
    set_up({"setup.py": setup_py})

    schema_path = MATRIX_FILE.read_text().splitlines()[0].partition(USES_REFERENCE.replace("@", "/") + "/")[2]
    jsonschema.validate(yaml.safe_load(MATRIX_FILE.read_text()), json.loads((REPO_ROOT / schema_path).read_text()))


def test_nothing_of_the_project_is_run(set_up):
    set_up({"setup.py": "open('ran', 'w')\nsetup(python_requires=open('ran', 'w').read())"})

    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("files", "pythons"),
    [
        ({"pyproject.toml": PLAIN + "requires-python = '>=3.12,<3.14'"}, ["3.12", "3.13"]),
        ({"pyproject.toml": PLAIN + "requires-python = '<3.10'"}, ["3.9"]),
        (
            {"setup.py": "import torch\nsetup(classifiers=['Programming Language :: Python :: 3.10'])"},
            ["3.10", "3.11", "3.12", "3.13", "3.14"],  # the newest torch has no build for 3.10
        ),
        ({"setup.py": "OLDEST = '>=3.13'\nsetup(python_requires=OLDEST)"}, ["3.13", "3.14"]),
        ({"setup.py": "print 'Python 2'", "setup.cfg": "[options]\npython_requires = >=3.14"}, ["3.14"]),
        ({"setup.py": "setup(classifiers=['Programming Language :: Python :: 3.11'])"}, ["3.11"]),
        (
            {"setup.py": "setup(python_requires='>3.13.99', classifiers=['Programming Language :: Python :: 3.8'])"},
            ["3.14"],
        ),
    ],
)
def test_the_pythons_follow_requires_python_and_the_classifiers(set_up, files, pythons):
    set_up(files)

    assert read(MATRIX_FILE)["python"] == pythons


@pytest.mark.parametrize(
    ("requirement", "torches", "gpu_count"),
    [
        ("torch", ["latest-2"], 5),
        ("torch>=2.4,<3", ["latest-2"], 5),
        ("torch>=2.90", ["latest"], 5),
        ("torch>=2.8,<2.11", ["2.9", "2.10"], 5),
        ("torch~=2.9.1", ["2.9"], 5),
        ("torch==2.9", ["2.9.0"], 5),  # the matrix's 2.9 would be the newest 2.9.x
        ("torch==2.6.0+cu124", ["2.6.0"], 3),
        ('torch<2.6; sys_platform == "darwin"', ["latest-2"], 5),
    ],
)
def test_the_torch_versions_follow_the_builds_requirement_and_an_old_one_gets_fewer_gpus(
    set_up, requirement, torches, gpu_count
):
    set_up({"pyproject.toml": standard_pyproject(requirement, "setuptools.build_meta")})

    assert read(MATRIX_FILE)["torch"] == torches
    assert "cuda" not in read(MATRIX_FILE)
    assert config.load({}).arch == ALL_GPUS[:gpu_count]


@pytest.mark.parametrize(
    ("setup_py", "torches"),
    [
        ("import torch\nsetup(install_requires=['torch<2.10,>=2.9'])", ["2.9"]),
        ("def extensions():\n    from torch.utils import cpp_extension", ["latest-2"]),
        ("setup(install_requires=['torch'])", None),
        ("# import torch", None),
    ],
)
def test_only_a_setup_py_that_imports_torch_gets_torch_versions(set_up, setup_py, torches):
    set_up({"setup.py": setup_py})

    assert read(MATRIX_FILE).get("torch") == torches


@pytest.mark.parametrize(
    ("dependency", "cuda", "gpu_count"),
    [
        ("cupy-cuda13x", "13.0", 5),
        ("nvidia-cublas", "13.0", 5),
        ("nvidia-cublas-cu11", "11.8", 3),
        ("numpy", "12.8", 5),
    ],
)
def test_cuda_follows_the_dependencies(set_up, dependency, cuda, gpu_count):
    set_up({"pyproject.toml": f"{PLAIN}dependencies = ['{dependency}']"})

    assert read(MATRIX_FILE)["cuda"] == [cuda]
    assert config.load({}).arch == ALL_GPUS[:gpu_count]


def test_what_the_settings_say_is_left_to_them(set_up, cuwheel):
    set_up({"pyproject.toml": f"{PLAIN}[tool.cuwheel]\ncuda = '12.6'\npythons = ['3.11']"})

    assert describe_jobs(cuwheel("plan"), "build", "cuda", "python") == ["12.6 3.11"]


@pytest.mark.parametrize("table", ["[tool.cuwheel]\ntorch = '2.9'", "[tool.uv.sources]\ntorch = {index = 'mine'}"])
def test_a_project_that_chooses_its_torch_gets_no_axis(set_up, table):
    set_up({"setup.py": "import torch", "pyproject.toml": table})

    assert list(read(MATRIX_FILE)) == ["os", "python", "group-pythons", "pull-request", "sweep"]


def test_a_variable_of_this_shell_decides_nothing(set_up, monkeypatch):
    monkeypatch.setenv("CUWHEEL_TORCH", "2.9")

    set_up({"pyproject.toml": PLAIN})

    assert read(MATRIX_FILE)["cuda"] == ["12.8"]


@pytest.mark.parametrize(
    ("setup_py", "systems", "found"),
    [
        ("setup(classifiers=['Operating System :: Microsoft :: Windows'])", ["linux", "windows"], "a classifier"),
        ("if sys.platform == 'win32': pass", ["linux"], "the build has a case"),
        ("# WIN32", ["linux"], "no sign"),
    ],
)
def test_windows_is_built_for_only_if_a_classifier_names_it(set_up, setup_py, systems, found):
    ran = set_up({"setup.py": setup_py})

    assert read(MATRIX_FILE)["os"] == systems
    assert ran.json["setup"]["found"]["Windows"].startswith(found)


def test_a_builds_own_gpus_are_kept_and_its_download_of_a_wheel_is_switched_off(set_up):
    lines = ["flags = ['-gencode', 'arch=compute_90a,code=sm_90a']", 'os.getenv("MY_FORCE_BUILD", "FALSE") == "TRUE"']

    set_up({"setup.py": "\n".join(lines)})

    assert config.load({}).arch == ()
    assert config.load({}).build_environment == ("MY_FORCE_BUILD=TRUE",)


@pytest.mark.parametrize(
    ("top_level", "setting", "is_reported"),
    [
        ("project(demo CXX)", ("cmake.define.LIB_CUDA=ON",), False),
        ("project(demo LANGUAGES CXX CUDA)", (), False),
        ('option(USE_GPU "" OFF)', (), True),
        ("if(LIB_CUDA)\nenable_language(CUDA)\nendif()", ("cmake.define.LIB_CUDA=ON",), False),
    ],
)
def test_the_one_option_that_switches_cuda_on_is_set_and_several_are_only_reported(
    set_up, top_level, setting, is_reported
):
    options = 'option(LIB_CUDA "use CUDA" OFF)\noption(LIB_CUDA_DEBUG "" OFF)\noption(LIB_WEBGPU "" OFF)'

    ran = set_up({"pyproject.toml": WITH_CMAKE, "CMakeLists.txt": top_level, "lib/CMakeLists.txt": options})

    assert config.load({}).config_setting == setting
    assert ("LIB_CUDA, USE_GPU" in next_steps(ran)) == is_reported


@pytest.mark.parametrize("name", ["python", "my: #project", "1.10", "プロジェクト"])
@pytest.mark.parametrize("give_the_folder", [True, False])
def test_a_project_in_a_subfolder_is_found_and_planned_whatever_its_name(set_up, cuwheel, name, give_the_folder):
    ran = set_up({f"{name}/pyproject.toml": PLAIN, f"{name}/tests/test_it.py": ""}, *[name] * give_the_folder)

    assert set(describe_jobs(cuwheel("plan"), "build", "project")) == {name}
    assert config.load({}, name).manylinux == "2_28"
    assert ran.json["setup"]["found"]["tests"].startswith(f"{name}/tests")
    assert not Path("pyproject.toml").exists()


def test_of_several_projects_the_user_must_name_one_and_it_is_remembered(cuwheel, tmp_path):
    write_project(tmp_path, {"a/setup.py": "", "b/setup.py": "", ".git": ""})
    before = read_all_files()

    assert "give one of a, b" in cuwheel("init").err
    assert read_all_files() == before
    assert cuwheel("init", "b").code == 0
    assert cuwheel("init").json["setup"]["found"]["project"] == "b"
    assert 'set `project: "a"`' in next_steps(cuwheel("init", "a"))


@pytest.mark.parametrize(("branch", "as_filter"), [("trunk", "trunk"), ("1.10", "1.10"), ('c++,"é"', 'c\\+\\+,"é"')])
def test_the_default_branch_is_that_of_origin(set_up, branch, as_filter):
    git("init", "-q", "-b", "a-feature")
    git("symbolic-ref", "refs/remotes/origin/HEAD", f"refs/remotes/origin/{branch}")

    set_up({"setup.py": ""})

    triggers = yaml.safe_load(WHEELS_WORKFLOW.read_text("utf-8"))[True]  # YAML 1.1 reads the key `on` as true
    assert triggers["push"]["branches"] == [as_filter]


def test_without_origin_a_usual_branch_wins_over_the_current_one(set_up):
    git("init", "-q", "-b", "master")
    git("commit", "-q", "--allow-empty", "-m", "Start")
    git("switch", "-q", "-c", "a-feature")

    set_up({"setup.py": ""})

    assert read(WHEELS_WORKFLOW)["on"]["push"]["branches"] == ["master"]


def test_a_submodule_that_is_not_checked_out_is_reported(set_up):
    git("init", "-q")

    ran = set_up({"setup.py": "", ".gitmodules": '[submodule "my lib"]\n\tpath = vendor/my lib\n'})

    assert "vendor/my lib" in ran.json["setup"]["found"]["submodules"]
    assert "may need settings: vendor/my lib." in next_steps(ran)
