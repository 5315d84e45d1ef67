"""`init --publish-to` writes a release workflow, and `init --check` covers it.

The fixture `demo` makes the current folder a small project. `WHEELS_WORKFLOW` and `RELEASE_WORKFLOW` are the paths of
two workflows, and `USES_REFERENCE` is where they take cuwheel from. `statuses` returns what a run says of each file,
and `differences` what it says is out of date. `replace_in_file` replaces a text that a file must have, and
`read_all_files` returns the content of every file.

Among the fixtures, `cuwheel` runs a command line in this process. `offline` runs a command line with an empty cache and
no package index.

Exit code 1 means that a fault was found or a step failed, and 2 that the input is bad.

`MATRIX_FILE` lists what to build, and `cuwheel plan` turns it into jobs. A job's `label` is its wheel's local version,
which PyPI refuses, and its `combining` is set if its wheel is later joined with others into one. `next_steps` is the
advice that a run gave, and `PUBLISH_JOB_YAML` a job that users add by hand to publish their wheels.
"""

import pytest
import yaml

from tests.support.setups import (
    MATRIX_FILE,
    PUBLISH_JOB_YAML,
    RELEASE_WORKFLOW,
    USES_REFERENCE,
    WHEELS_WORKFLOW,
    differences,
    next_steps,
    read_all_files,
    replace_in_file,
    statuses,
)

pytestmark = [pytest.mark.usefixtures("demo")]
JOBS_OF_EVERY_RELEASE = ["plan", "build", "test", "status", "publish"]


@pytest.fixture
def init(cuwheel):
    return lambda *flags: cuwheel("init", "--uses", USES_REFERENCE, *flags)


def read_jobs(path=RELEASE_WORKFLOW):
    return yaml.safe_load(path.read_text())["jobs"]


@pytest.mark.parametrize(
    ("destinations", "jobs"),
    [("releases", []), ("pages", ["index"]), ("PyPI", ["pypi"]), ("pypi, pages,releases", ["index", "pypi"])],
)
def test_each_destination_has_its_job_and_a_later_run_keeps_them(init, destinations, jobs):
    assert init("--publish-to", destinations).code == 0

    written = read_jobs()
    assert [job for job in written if job not in JOBS_OF_EVERY_RELEASE and job in ("index", "pypi", "issue")] == [
        *jobs,
        "issue",
    ]
    assert written.keys() >= {*JOBS_OF_EVERY_RELEASE, *written["issue"]["needs"]}
    assert "tags" not in WHEELS_WORKFLOW.read_text()
    before = read_all_files()
    assert init("--check").code == init().code == 0
    assert read_all_files() == before


def test_only_the_jobs_that_run_no_code_of_the_project_may_write(init):
    init("--publish-to", "pypi,pages")

    writes = {
        job_id: sorted(name for name, level in job.get("permissions", {}).items() if level == "write")
        for job_id, job in read_jobs().items()
    }

    assert {job_id: names for job_id, names in writes.items() if names} == {
        "publish": ["attestations", "contents", "id-token"],
        "index": ["contents", "pages"],
        "pypi": ["id-token"],
        "issue": ["issues"],
    }
    for job_id, job in read_jobs().items():
        if writes[job_id]:
            assert "checkout" not in str(job)
        elif job_id != "plan":
            assert job["steps"][-1]["with"]["cache"] is False


def test_it_builds_and_tests_as_the_workflow_for_pushes_does(init):
    init("--publish-to", "releases")

    for job_id, twin in read_jobs(WHEELS_WORKFLOW).items():
        if "strategy" in twin:
            assert {**read_jobs()[job_id], "steps": None} == {**twin, "steps": None}


def test_it_is_added_to_a_repository_that_init_has_set_up(init):
    assert "release.yml" not in statuses(init())
    assert "tags" in WHEELS_WORKFLOW.read_text()
    assert init("--check", "--publish-to", "pages").code == 1

    ran = init("--publish-to", "pages")

    assert [statuses(ran)[name] for name in ("wheels.yml", "sweep.yml", "release.yml")] == [
        "updated",
        "kept",
        "written",
    ]
    assert "gh-pages" in next_steps(ran)
    narrowed = init("--publish-to", "pypi")
    assert statuses(narrowed)["release.yml"] == "updated"
    assert "no longer publishes to pages" in narrowed.out
    assert "index" not in read_jobs()


def test_an_edited_workflow_that_publishes_is_kept_with_advice(init):
    init()
    WHEELS_WORKFLOW.write_text(text := WHEELS_WORKFLOW.read_text() + PUBLISH_JOB_YAML)

    ran = init("--publish-to", "releases")

    assert ran.code == 0
    assert WHEELS_WORKFLOW.read_text() == text
    assert "each tag is built twice" in next_steps(ran)


def test_a_release_workflow_of_the_users_own_is_not_taken_for_inits(init):
    init()
    RELEASE_WORKFLOW.write_text(
        "".join(line for line in WHEELS_WORKFLOW.read_text().splitlines(True) if not line.startswith("#"))
    )

    assert "release.yml" not in statuses(init("--check"))
    assert statuses(init("--publish-to", "releases"))["cuwheel-release.yml"] == "written"


def test_a_misspelt_destination_writes_nothing(init):
    ran = init("--publish-to", "page")

    assert ran.code == 2
    assert "did you mean pages" in ran.json["error"]
    assert not WHEELS_WORKFLOW.exists()


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("43 3 * * *", "0 5 * * 1", ""),
        ("    if: ${{ github.event_name != 'schedule' || !github.event.repository.fork }}", "", ""),
        ("folder: whl", "folder: wheels", ""),
        ("${{ !github.event.repository.private }}", "false", ""),
        ("          ref: refs/tags/${{ needs.plan.outputs.tag }}\n", "", "jobs.build.steps[actions/checkout].with.ref"),
        ("path: .cuwheel-matrix", "path: other", "with.path must be .cuwheel-matrix"),
        ("cache: false", "cache: true", "with.cache must be false"),
        ("needs.status.result == 'success' || ", "", "jobs.publish.if must be"),
        ("          missing-from: ${{ steps.release.outputs.url }}\n", "", "with.missing-from must be"),
        ("  issue:\n", "  report:\n", "jobs.issue is missing"),
    ],
)
def test_check_names_an_edit_that_breaks_a_release(init, old, new, fault):
    init("--publish-to", "pages")
    replace_in_file(RELEASE_WORKFLOW, old, new)

    ran = init("--check")

    assert ran.code == (1 if fault else 0)
    assert fault in differences(ran)


@pytest.mark.parametrize(("asked", "words"), [("pages", "jobs.pypi still publishes"), ("none", "still publishes")])
def test_an_edited_workflow_that_publishes_elsewhere_than_asked_fails(init, asked, words):
    init("--publish-to", "pages,pypi")
    replace_in_file(RELEASE_WORKFLOW, "43 3 * * *", "0 5 * * 1")
    text = RELEASE_WORKFLOW.read_text()

    ran = init("--publish-to", asked)

    assert ran.code == 1
    assert words in ran.out
    assert RELEASE_WORKFLOW.read_text() == text


@pytest.mark.parametrize("deletes_it", [False, True])
def test_none_gives_the_tags_back_and_a_deleted_release_workflow_is_missed(init, deletes_it):
    init()
    before = read_all_files()
    init("--publish-to", "pages")
    if deletes_it:
        RELEASE_WORKFLOW.unlink()
        assert init("--check").code == init().code == 1
        assert "`none`" in next_steps(init())

    assert init("--check", "--publish-to", "none").code == 1
    assert init("--publish-to", "none").code == 0

    assert read_all_files() == before


@pytest.mark.parametrize(
    "matrix",
    [
        "cuda: 12.8",
        "cuda: [12.6, 12.8]",
        "cuda: [12.8, 13.0]",
        "cuda: [12.8, cpu]",
        "cuda: [12.8, 13.0]\nbuild: once",
        "cuda: [12.8, 13.0]\ncombine: true",
        "cuda: 12.8\nlabel: cu{cuda_nodot}",
        "torch: [2.9, 2.10]",
    ],
)
def test_it_warns_when_the_plan_has_no_wheel_for_pypi(init, offline, matrix):
    init("--publish-to", "pypi")
    MATRIX_FILE.write_text(matrix)

    builds = offline("plan").json["matrix"]["build"]["include"]

    is_all_labelled = all(build.get("label") and not build.get("combining") for build in builds)
    assert ("PyPI would get no wheel" in init().out) == is_all_labelled


@pytest.mark.parametrize(("matrix", "code"), [("cuda: [12.8", 1), ("- linux", 1), ("cuda:\n\t- 12.8", 0)])
def test_a_matrix_file_that_plan_cannot_parse_fails(init, matrix, code):
    init()
    MATRIX_FILE.write_text(matrix)

    assert init("--check").code == init().code == code
