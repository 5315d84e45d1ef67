"""Start a command for a GitHub action: `action.py COMMAND`, with the action's inputs as JSON in CUWHEEL_ACTION_INPUTS.

`action.py prepare jobs/NAME` is the first step of a job action, which needs no dependency installed.

The tokens are taken out of the environment before anything else starts, so that no project's or wheel's code sees them.
This file must parse on any Python 3, so that run.py can report a Python that is too old.

A job action, jobs/NAME, does the work of one whole job of a workflow. The launcher runs cuwheel in a cached virtual
environment that has its dependencies.
"""

import contextlib
import json
import os
import runpy
import sys
import tempfile

SCRIPTS = os.path.dirname(os.path.abspath(__file__))
INPUTS_VARIABLE = "CUWHEEL_ACTION_INPUTS"
# These commands run no code from a project or a wheel, so they alone keep their token inputs.
COMMANDS_THAT_CALL_GITHUB = (
    "plan",
    "report",
    "track",
    "publish",
    "index",
    "jobs/plan",
    "jobs/status",
    "jobs/release",
    "jobs/publish/dry-run",
    "jobs/publish",
    "jobs/index",
    "jobs/issue",
)
TOKEN_VARIABLES = (
    "GITHUB_TOKEN",
    "GITHUB_JWT_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GH_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "ACTIONS_RUNTIME_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    "INPUT_TOKEN",
)


def main(arguments: "list[str]") -> None:
    """Prepare the environment, and hand over to the launcher."""
    runpy.run_path(os.path.join(SCRIPTS, "run.py"))  # under this name, it only exits if Python is too old
    sys.path.insert(0, SCRIPTS)
    command = arguments[-1]
    inputs = read_inputs()
    remove_tokens(command, inputs)
    cache_dir = choose_cache_dir(inputs)
    if cache_dir:
        os.environ["CUWHEEL_CACHE_DIR"] = os.path.abspath(os.path.expanduser(cache_dir))  # for the launcher too

    if arguments[0] == "prepare":
        import job_preparation

        sys.exit(job_preparation.prepare(command))
    import launcher

    sys.exit(launcher.run_cuwheel(["--action", command]))


def read_inputs() -> "dict[str, str]":
    """Return the action's inputs. In a container job, the host's paths in them become the container's."""
    from cuwheel.github import container_paths

    mounts = container_paths.find_mounts()
    inputs = json.loads(os.environ.get(INPUTS_VARIABLE) or "{}")
    for name, value in inputs.items():
        if isinstance(value, str):
            inputs[name] = container_paths.translate(value, mounts)
    return dict(inputs)


def remove_tokens(command: str, inputs: "dict[str, str]") -> None:
    """Take the runner's tokens out of the environment. Put the inputs there, with their tokens only if needed."""
    for name in TOKEN_VARIABLES:
        os.environ.pop(name, None)
    if command not in COMMANDS_THAT_CALL_GITHUB:
        inputs = {name: value for name, value in inputs.items() if "token" not in name.lower()}
    os.environ[INPUTS_VARIABLE] = json.dumps(inputs)


def choose_cache_dir(inputs: "dict[str, str]") -> str:
    """Return the folder for cuwheel's cache, or an empty string if cuwheel's own choice will do."""
    requested = (inputs.get("cache-dir") or "").strip() or os.environ.get("CUWHEEL_CACHE_DIR", "").strip()
    if requested:
        return requested
    tool_cache = os.environ.get("RUNNER_TOOL_CACHE")
    if not tool_cache:
        return ""
    if try_to_make_writable_folder(os.path.join(tool_cache, "cuwheel")):
        return ""

    # A container's user often does not own the folders that the runner mounts.
    in_runner_temp = os.path.join(os.environ.get("RUNNER_TEMP", ""), "cuwheel")
    if try_to_make_writable_folder(in_runner_temp):
        return in_runner_temp
    return tempfile.mkdtemp(prefix="cuwheel-")


def try_to_make_writable_folder(folder: str) -> bool:
    """Make a folder if it is absent, and return whether this user can write to it."""
    with contextlib.suppress(OSError):
        os.makedirs(folder, exist_ok=True)
    return os.access(folder, os.W_OK)


if __name__ == "__main__":
    main(sys.argv[1:])
