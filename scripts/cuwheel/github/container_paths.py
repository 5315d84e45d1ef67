"""Translate the host's paths in an action's inputs to those of a container job.

The host is the machine that runs the job's container.

In such a job, `${{ github.workspace }}` and `${{ runner.temp }}` are still the host's paths, while each step runs in
the container, where those folders are mounted elsewhere. GitHub's runner translates a path only at the start of a
variable. So it translates RUNNER_TEMP, and not the JSON of the inputs, nor that of its own context `runner`. Comparing
that context with the variables tells where each folder is mounted.

scripts/action.py uses this before any dependency is installed, so it imports only the standard library.
"""

import json
import os
import posixpath
import re
from collections.abc import Mapping

RUNNER_CONTEXT_VARIABLE = "CUWHEEL_ACTION_RUNNER"  # every action sets it to toJSON(runner)
# A path starts after anything that cannot be part of one, or right after a compiler's flag or a URL's scheme.
_START_OF_PATH = r"(?:(?<![\w./~}-])|(?<=-[IL])|(?<=file://))"
_END_OF_FOLDER_NAME = r"(?![\w.-])"


def find_mounts() -> dict[str, str]:
    """Return the container's folder for each of the host's. Outside a container there is none."""
    context = json.loads(os.environ.get(RUNNER_CONTEXT_VARIABLE) or "{}")
    # The runner's work folder holds its temporary folder, the workspace and the downloaded actions.
    host_work_folder = posixpath.dirname(context.get("temp", ""))
    own_work_folder = posixpath.dirname(os.environ.get("RUNNER_TEMP", ""))
    pairs = [
        (host_work_folder, own_work_folder),
        (context.get("tool_cache", ""), os.environ.get("RUNNER_TOOL_CACHE", "")),
    ]
    return {host: own for host, own in pairs if host.strip("/") and own and host != own}


def translate(text: str, mounts: Mapping[str, str]) -> str:
    """Return a text with each path in it as the container has it. The text may be a list or a shell command."""
    if not mounts:
        return text
    longest_first = sorted(mounts, key=len, reverse=True)
    any_host_folder = "|".join(map(re.escape, longest_first))
    return re.sub(f"{_START_OF_PATH}(?:{any_host_folder}){_END_OF_FOLDER_NAME}", lambda match: mounts[match[0]], text)
