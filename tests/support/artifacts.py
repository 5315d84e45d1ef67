"""Stand in for GitHub's actions for artifacts, attestations, checkouts and PyPI, when a test runs a workflow with act.

acting.py makes this script the only step of a composite action. The variable STAND_IN names the real action, whose
source code this script follows, and INPUTS holds the inputs as JSON. An artifact, a named set of files that a job
uploads, is the folder $ARTIFACTS/RUN/NAME. RUN is the id of the workflow run, and `run_folder` is $ARTIFACTS/RUN.
"""

import fnmatch
import glob
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path


def upload(inputs, run_folder):
    """Copy files into a new artifact. As on GitHub, a name that is taken is an error unless `overwrite` is set."""
    pattern = inputs["path"]
    if os.path.isdir(pattern):
        pattern += "/*"
    files = glob.glob(pattern)
    if not files:
        if inputs["if-no-files-found"] == "error":
            sys.exit(1)
        return

    artifact = run_folder / inputs["name"]
    if inputs["overwrite"] == "true":
        shutil.rmtree(artifact, ignore_errors=True)
    artifact.mkdir(parents=True)
    for file in files:
        if os.path.isdir(file):
            shutil.copytree(file, artifact / os.path.basename(file), ignore_dangling_symlinks=True)
        else:
            shutil.copy(file, artifact)


def download(inputs, run_folder):
    """Copy the matching artifacts to `path`. With a token, they come from the run `run-id`, not the current run."""
    if inputs["github-token"]:
        run_folder = run_folder.with_name(inputs["run-id"])
    pattern = inputs["name"] or inputs["pattern"] or "*"
    artifacts = [folder for folder in run_folder.glob("*") if fnmatch.fnmatchcase(folder.name, pattern)]
    if inputs["name"] and not artifacts:
        sys.exit(f"Artifact '{inputs['name']}' not found")

    into_one_folder = inputs["merge-multiple"] == "true" or len(artifacts) == 1
    for artifact in artifacts:
        destination = Path(inputs["path"])
        if not into_one_folder:
            destination /= artifact.name
        shutil.copytree(artifact, destination, dirs_exist_ok=True)


def publish(inputs, run_folder):
    """Check the distributions with twine, and keep them as the artifact `published`."""
    folder = inputs["packages-dir"] or "dist"
    subprocess.run([sys.executable, "-m", "twine", "check", *glob.glob(f"{folder}/*")], check=True)
    shutil.copytree(folder, run_folder / "published")


def attest(inputs, run_folder):
    """Keep the files that would be attested as the artifact `attested`. As on GitHub, there must be one."""
    files = [file for pattern in inputs["subject-path"].splitlines() for file in glob.glob(pattern)]
    if not files:
        sys.exit("Could not find subject")
    (run_folder / "attested").mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copy(file, run_folder / "attested")


def check_out(inputs, _run_folder):
    """Check out a ref of the repository in $REPOSITORY into the workspace."""
    for arguments in (
        ["init"],
        ["fetch", "--tags", os.environ["REPOSITORY"], inputs["ref"]],
        ["checkout", inputs["ref"]],
    ):
        subprocess.run(["git", *arguments], check=True)


def read_inputs():
    """Return the action's inputs. act may pass booleans, which become the text that GitHub would pass."""
    inputs = json.loads(os.environ["INPUTS"])
    for name, value in inputs.items():
        if value in (True, False):
            inputs[name] = str(value).lower()
    return inputs


if __name__ == "__main__":
    functions = {
        "actions/upload-artifact": upload,
        "actions/download-artifact": download,
        "pypa/gh-action-pypi-publish": publish,
        "actions/attest": attest,
        "actions/checkout": check_out,
    }
    stand_in = functions[os.environ["STAND_IN"]]
    stand_in(read_inputs(), Path(os.environ["ARTIFACTS"], os.environ["GITHUB_RUN_ID"]))
