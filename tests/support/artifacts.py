"""The script of the stand-ins for the artifact actions and the upload to PyPI, after their own sources.

An artifact is the folder $ARTIFACTS/RUN/NAME.
"""

import fnmatch
import glob
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path


def upload(inputs, run):
    path = inputs["path"]
    files = [Path(one) for one in glob.glob(f"{path}/*" if os.path.isdir(path) else path)]
    if not files:
        sys.exit(inputs["if-no-files-found"] == "error")
    if inputs["overwrite"] == "true":
        shutil.rmtree(run / inputs["name"], ignore_errors=True)
    (run / inputs["name"]).mkdir(parents=True)
    for file in files:
        shutil.copy(file, run / inputs["name"])


def download(inputs, run):
    if inputs["github-token"]:
        run = run.with_name(inputs["run-id"])
    found = [one for one in run.glob("*") if fnmatch.fnmatchcase(one.name, inputs["name"] or inputs["pattern"] or "*")]
    if inputs["name"] and not found:
        sys.exit(f"Artifact '{inputs['name']}' not found")
    together = inputs["merge-multiple"] == "true" or len(found) == 1
    for artifact in found:
        shutil.copytree(artifact, Path(inputs["path"], "" if together else artifact.name), dirs_exist_ok=True)


def publish(inputs, run):
    folder = inputs["packages-dir"] or "dist"
    subprocess.run([sys.executable, "-m", "twine", "check", *glob.glob(f"{folder}/*")], check=True)
    shutil.copytree(folder, run / "published")


if __name__ == "__main__":
    act = {"upload-artifact": upload, "download-artifact": download}.get(os.environ["STAND_IN"].split("/")[1], publish)
    given = {
        key: str(value).lower() if value in (True, False) else value
        for key, value in json.loads(os.environ["INPUTS"]).items()
    }
    act(given, Path(os.environ["ARTIFACTS"], os.environ["GITHUB_RUN_ID"]))
