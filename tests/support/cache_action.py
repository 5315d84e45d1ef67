"""Stand in for actions/cache/restore and actions/cache/save, when a test runs a workflow locally with act.

acting.py makes this script the only step of a composite action. The variable STAND_IN names the real action, and INPUTS
holds the inputs as JSON. It follows that action's source and GitHub's "Dependency caching reference":

- An entry is a tar archive with paths relative to the workspace, here not compressed. It has a key, a version and a
  scope, and never changes.
- The *version* is a hash of the input `path`. act gives each job another folder, where GitHub gives each the same, so
  here the paths are taken from the workspace.
- The *scope* is the ref that saved it. A run reads its own ref's, a pull request's base's, and the default branch's.
- In each scope, a key matches itself, or else the newest key that starts with it.

An entry is the file $CACHES/SCOPE/VERSION/KEY. With CACHE_IS_DOWN set, every step fails.
"""

import glob
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import urllib.parse
from pathlib import Path

DEFAULT_BRANCH = "main"
LONGEST_KEY = 512


def restore(inputs):
    """Unpack the entry that matches best, and return the outputs. With `lookup-only`, unpack nothing."""
    keys = [inputs["key"], *split_lines(inputs["restore-keys"])]
    refs = [os.environ["GITHUB_REF"], f"refs/heads/{os.environ.get('GITHUB_BASE_REF')}", f"refs/heads/{DEFAULT_BRANCH}"]
    for ref in refs:
        entry = find_entry(folder_of(ref, inputs), keys)
        if entry is None:
            continue
        if inputs["lookup-only"] != "true":
            unpacked = subprocess.run(["tar", "-xf", entry, "-P"], check=False)
            if unpacked.returncode:
                print("::warning::Failed to restore: tar failed")
                return {}
        return {"cache-hit": json.dumps(entry.name == inputs["key"]), "cache-matched-key": entry.name}
    return {}


def find_entry(folder, keys):
    """Return the entry for the first key that matches any in a folder, or None."""
    newest_first = sorted(folder.glob("*"), key=lambda entry: -entry.stat().st_mtime_ns)
    for key in keys:
        if (folder / key).exists():
            return folder / key
        for entry in newest_first:
            if entry.name.startswith(key):
                return entry
    return None


def save(inputs):
    """Make a new entry. As on GitHub, a key that is taken or a path that is absent gives only a warning."""
    paths = [os.path.relpath(path) for pattern in split_lines(inputs["path"]) for path in glob.glob(pattern)]
    folder = folder_of(os.environ["GITHUB_REF"], inputs)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=os.environ["CACHES"]) as archive:
        try:
            subprocess.run(["tar", "--posix", "-cf", archive.name, "-P", *paths], check=True)
            os.link(archive.name, folder / inputs["key"])
        except (FileExistsError, subprocess.CalledProcessError):
            print("::warning::Cache save failed.")
    return {}


def folder_of(ref, inputs):
    """Return the folder of the entries that one ref has saved with these paths."""
    paths = [os.path.relpath(pattern) for pattern in split_lines(inputs["path"])]
    version = hashlib.sha256("|".join(paths).encode()).hexdigest()[:8]
    return Path(os.environ["CACHES"], urllib.parse.quote(ref, safe=""), version)


def split_lines(text):
    """Return the lines of an input that are not empty."""
    return [line.strip() for line in text.splitlines() if line.strip()]


def main():
    """Run the action that STAND_IN names, and set its outputs."""
    inputs = json.loads(os.environ["INPUTS"])
    inputs["lookup-only"] = str(inputs.get("lookup-only")).lower()  # act may pass a boolean
    if os.environ.get("CACHE_IS_DOWN"):
        sys.exit("the cache service is down")
    if not inputs["key"] or len(inputs["key"]) > LONGEST_KEY or "," in inputs["key"]:
        sys.exit(f"Key Validation Error: {inputs['key']}")
    functions = {"actions/cache/restore": restore, "actions/cache/save": save}
    outputs = functions[os.environ["STAND_IN"]](inputs)
    with open(os.environ["GITHUB_OUTPUT"], "a") as stream:
        stream.writelines(f"{name}={value}\n" for name, value in outputs.items())


if __name__ == "__main__":
    main()
