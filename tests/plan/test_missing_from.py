"""`plan --missing-from` gives a job only to the builds whose wheels are not published yet.

The fixture `plan` writes a matrix file and a pyproject.toml, and runs the command. `describe_jobs` returns some fields
of each planned job. `write_wheel` writes a wheel, `serve` starts a server on loopback, and `torches` has stand-ins for
torch.

Among the fixtures, `cuwheel` runs a command line in this process. `links` is a folder of wheels for --find-links.
`offline` runs a command line with an empty cache and no package index.

Exit code 3 means that the machine or a server failed.

A "cell" is one build or test, and a "label" is a wheel's local version, such as cu128. `cuwheel index` writes a static
index, whose "manifest" is cuwheel-index.json. `start_fake_github` starts a fake of GitHub's releases.
"""

import functools
import http.server
import shutil
from pathlib import Path

import pytest

from tests.support import torches
from tests.support.fake_releases import start_fake_github
from tests.support.kit import write_wheel
from tests.support.plans import describe_jobs

pytestmark = pytest.mark.usefixtures("only_loopback")
PROJECT = "[project]\nname = 'My.Demo'\nversion = '1.0'\n"
MATRIX = "cuda: [12.8, 13.0]\npython: [3.11, 3.12]\narch: sm_90\nrunners: [{labels: [self-hosted], gpu: H100}]\n"
LINUX_312 = "cp312-cp312-manylinux_2_28_x86_64"
# The CUDA and the Python of each build of MATRIX for which the fixture `wheels` has no wheel.
MISSING = ["12.8 3.11", "13.0 3.11", "13.0 3.12"]


class QuietFiles(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def address(serve, tmp_path):
    """Return the address at which the current folder is served."""
    return f"http://{serve(functools.partial(QuietFiles, directory=tmp_path))}"


@pytest.fixture
def wheels():
    """Write into dist the wheel of one cell, and a near miss for each other cell."""
    return [
        write_wheel("dist", "my_demo", "1.0+cu128", tag=LINUX_312),
        write_wheel("dist", "my_demo", "0.9+cu130", tag=LINUX_312),
        write_wheel("dist", "my_demo", "1.0+cu1300", tag=LINUX_312),
        write_wheel("dist", "my_demo", "1.0", tag=LINUX_312),
        write_wheel("dist", "my_demo_extras", "1.0+cu130", tag=LINUX_312),
        write_wheel("dist", "my_demo", "1.0+cu130", tag="cp311-cp311-win_amd64"),
        write_wheel("dist", "my_demo", "1.0+cu130", tag="cp311-cp311-manylinux_2_28_aarch64"),
        write_wheel("dist", "my_demo", "1.0+cu128", tag="cp310-cp310-manylinux_2_28_x86_64"),
    ]


def write_page(path, wheels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    links = [f'<a href="/dist/{file.name.replace("+", "%2B")}#sha256=00">{file.name}</a>' for file in wheels]
    Path(path).write_text("\n".join(links))


def builds(ran):
    return describe_jobs(ran, "build", "cuda", "python")


@pytest.mark.parametrize("is_served", [False, True], ids=["folder", "address"])
@pytest.mark.parametrize("place", ["ours", "simple", "simple/my-demo/", "by-label", "links.html", "dist"])
def test_each_kind_of_index(plan, offline, wheels, address, place, is_served):
    if place == "ours":
        assert offline("index", "dist", "-o", "ours").code == 0
        assert offline("index", "-o", "ours", "--yank", "*cu128*").code == 0
    write_page("simple/my-demo/index.html", wheels)
    write_page("by-label/cu128/my-demo/index.html", wheels[:1])
    write_page("by-label/cu130/my-demo/index.html", wheels[1:2])
    write_page("links.html", wheels)

    ran = plan(MATRIX, "--missing-from", f"{address}/{place}" if is_served else place, pyproject=PROJECT)

    assert builds(ran) == MISSING
    assert describe_jobs(ran, "smoke", "cuda", "python") == MISSING
    assert [cell["id"] for cell in ran.json["cells"] if cell["status"] == "published"] == [
        "build-linux-cuda12.8-py3.12"
    ]


def test_a_release_needs_no_name_and_no_version(plan, serve, monkeypatch):
    github = start_fake_github(serve, monkeypatch)
    release = github.add_release(
        "v1/x", {f"a-1+cu128-{LINUX_312}.whl": b"w", f"a-1+cu130-{LINUX_312}.whl.metadata": b"m"}
    )
    # GitHub gives the state `starter` to an asset whose upload has not finished.
    github.add_asset(release, f"a-1+cu130-{LINUX_312}.whl", b"", state="starter")

    assert builds(plan(MATRIX, "--missing-from", release["html_url"])) == MISSING
    assert plan(MATRIX, "--missing-from", release["html_url"] + "y").code == 3


def test_nothing_missing_is_an_empty_plan_that_a_release_accepts(plan, cuwheel):
    write_wheel("dist", "my_demo", "1.0.0", tag="cp310-abi3-linux_x86_64")

    ran = plan("python: [3.11, 3.12]", "--missing-from", "dist", pyproject=PROJECT)

    assert builds(ran) == []
    Path("plan.json").write_text(ran.out)
    assert cuwheel("report", ".", "--release").code == 0


def test_a_build_for_several_pythons_keeps_those_that_lack_a_wheel(plan):
    write_wheel("dist", "my_demo", tag=LINUX_312)

    ran = plan("abi: abi3\npython: [3.11, 3.12, 3.13]", "--missing-from", "dist", pyproject=PROJECT)

    assert describe_jobs(ran, "build", "python") == ["3.11, 3.13"]


@pytest.mark.parametrize(
    ("setting", "name", "version"),
    [
        ("label = 'CUDA_{cuda}'", "my_demo", "1.0+cuda.12.8"),
        ("label = 'cu{cuda_nodot}sm{arch}'", "my_demo", "1.0+cu128sm90"),
        ("label = 'cu{cuda_major}'", "my_demo", "1.0+g1a2b3c.cu12"),
        ("name-suffix = 'cu{cuda_major}'", "my_demo_cu12", "1.0"),
    ],
)
@pytest.mark.parametrize("cudas", ["12.8, 13.0", "12, 13"])
def test_a_projects_own_label_or_suffix(plan, setting, name, version, cudas):
    write_wheel("dist", name, version)

    ran = plan(
        f"cuda: [{cudas}]\narch: sm_90", "--missing-from", "dist", pyproject=f"{PROJECT}[tool.cuwheel]\n{setting}"
    )

    assert describe_jobs(ran, "build", "cuda") == [cudas.split()[1]]


def test_only_a_new_torch_is_planned(plan, links):
    torches.publish_dependencies(links)
    for torch in ("2.90", "2.91", "2.92"):  # later than any that cuwheel's table has
        torches.publish(links, f"{torch}.0", "13.0", tag=LINUX_312)
    for torch in ("2.90", "2.91"):
        write_wheel("dist", "my_demo", f"1.0+cu130torch{torch}")
    flags = ["--missing-from", "dist", "--no-index", "--find-links", links]

    ran = plan("torch: latest-2", *flags, pyproject=PROJECT)

    assert describe_jobs(ran, "build", "label") == ["cu130torch2.92"]
    assert "hides the gap" not in ran.out
    assert "hides the gap" in plan("torch: latest", *flags, pyproject=PROJECT).out


def test_an_index_without_the_project_lacks_every_wheel(plan, address):
    Path("simple/other").mkdir(parents=True)
    Path("empty").mkdir()

    for place in ("simple", f"{address}/simple", "empty"):
        assert len(builds(plan(MATRIX, "--missing-from", place, pyproject=PROJECT))) == 4


@pytest.mark.parametrize("failing", ["cuwheel-index.json", "my-demo/", ""], ids=["manifest", "project", "all"])
@pytest.mark.parametrize("status", [401, 403, 503])
def test_a_server_error_is_never_an_empty_index(plan, serve, offline, wheels, tmp_path, failing, status):
    class Failing(QuietFiles):
        def do_GET(self):
            if self.path.endswith(failing):
                self.send_error(status)
            else:
                super().do_GET()

    if failing == "cuwheel-index.json":
        assert offline("index", "dist", "-o", "site").code == 0
    else:
        write_page("site/my-demo/index.html", wheels)
    url = f"http://{serve(functools.partial(Failing, directory=tmp_path))}/site"

    ran = plan(MATRIX, "--missing-from", url, pyproject=PROJECT)

    if (failing, status) == ("cuwheel-index.json", 403):  # which may mean that it is absent, so the pages are read
        assert builds(ran) == MISSING
    else:
        assert ran.code == 3


def test_what_is_no_index_is_an_error(plan, offline, wheels, address):
    Path("login.html").write_text('<form>Sign in</form><a href="/help/">Need help?</a>')
    assert offline("index", "dist", "-o", "ours").code == 0
    shutil.copytree("ours", "damaged")
    Path("damaged/cuwheel-index.json").write_text('{"schema": 1, "whe')
    codes = {f"{address}/absent": 3, f"{address}/login.html": 3, "absent": 2, "damaged": 2}

    assert {place: plan(MATRIX, "--missing-from", place, pyproject=PROJECT).code for place in codes} == codes


def test_a_version_that_the_build_computes_must_be_given(plan, wheels):
    assert "give --package" in plan(MATRIX, "--missing-from", "dist").json["error"]
    flags = ["--missing-from", "dist", "--package", "my-demo"]
    assert "give --package-version" in plan(MATRIX, *flags).json["error"]
    assert builds(plan(MATRIX, *flags, "--package-version", "v1.0")) == MISSING
