"""Run workflows with act, the local runner of GitHub Actions, in a network namespace that has loopback alone.

The workflows belong to a user's repository, made for the test, and reach this checkout as `OWNER/cuwheel@COMMIT`.
A test module gets the fixture `repository` by naming this module in `pytest_plugins`.

The *launcher* is scripts/run.py. It installs cuwheel's dependencies into a cached environment, from the files of pinned
requirements in scripts/locks. An *artifact* is a named set of files that one job uploads and another downloads.

PYTEST_DONT_REWRITE: this word stops pytest's warning that tests import the module before they name it as a plugin.
"""

import functools
import http.server
import itertools
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from cuwheel.storage.cache import default_cache_folder
from tests.support.kit import REPO_ROOT, run_captured, run_checked, write_script
from tests.support.tools import conda_program, skip_unless_in_ci

# act cannot run the artifact and cache actions, and nothing may be published. So artifacts.py and cache_action.py stand
# in for these actions, and take the inputs listed here, which the real actions have too.
STAND_INS = {
    "actions/upload-artifact": "name path if-no-files-found retention-days compression-level overwrite",
    "actions/download-artifact": "name path pattern merge-multiple run-id github-token",
    "pypa/gh-action-pypi-publish": "packages-dir skip-existing",
    "actions/attest": "subject-path",
    "actions/cache/restore": "path key restore-keys lookup-only",
    "actions/cache/save": "path key",
}
# act copies the repository by itself for a checkout that names no ref. artifacts.py stands in for the others.
_CHECKOUT = {"actions/checkout": "ref persist-credentials submodules fetch-depth"}
CACHE_OUTPUTS = ("cache-hit", "cache-matched-key")

_THIS_REPOSITORY = "OWNER/cuwheel@COMMIT"
_ACT_PATH = os.environ.get("ACT")  # set on a machine that has no network to install act from
_FIRST_PORT = 8001
# Every run has this for sudo, so that no job deletes this machine's software or adds swap. It only notes its arguments.
_SUDO = '#!/bin/sh\necho "$*" >> "$0.log"\n'
_HIDDEN_FROM_ACT = ("PYTHONPATH", "GITHUB_", "GH_", "RUNNER_")  # prefixes of environment variables
# The first program in the namespace. Its arguments are a socket's descriptor, a list of ports, and act's command line.
_ENTER_NAMESPACE = """
import fcntl, os, socket, struct, sys
SIOCGIFFLAGS = 0x8913
SIOCSIFFLAGS = 0x8914
IFF_UP = 0x1
IFF_RUNNING = 0x40

def is_up(interface):
    reply = fcntl.ioctl(socket.socket(), SIOCGIFFLAGS, struct.pack("40s", interface.encode()))
    return reply[16] & IFF_UP

# Bring loopback up without iproute2, and refuse to go on if any other interface is up.
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP | IFF_RUNNING))
up = [name for _, name in socket.if_nameindex() if is_up(name)]
assert up == ["lo"], up

# Listen in here, and hand the sockets out to the test, which serves them.
servers = [socket.create_server(("127.0.0.1", int(port))) for port in sys.argv[2].split()]
with socket.socket(fileno=int(sys.argv[1])) as to_test:
    socket.send_fds(to_test, [b"."], [server.fileno() for server in servers])
os.execv(sys.argv[3], sys.argv[3:])
"""


class Annotation(NamedTuple):
    """A message that a step gave to the runner, with `::error` or the like."""

    level: str  # error, warning or notice
    title: str
    text: str


@dataclass
class WorkflowRun:
    """One finished run of act."""

    code: int  # act's exit code
    records: list  # act's JSON log, one dictionary a line
    artifacts: Path  # has a folder for each artifact that this run uploaded

    @functools.cached_property
    def log(self):
        """The log as text."""
        return "\n".join(record["msg"].rstrip("\n") for record in self.records)

    @property
    def jobs(self):
        """The result, `success` or `failure`, of each job that ran: by its name in the matrix, or else by its id."""
        results = {}
        for record in self.records:
            if "jobID" in record and record.get("jobResult") in ("success", "failure"):
                matrix = record.get("matrix") or {}
                name = matrix.get("name") or record["jobID"]
                results[name] = record["jobResult"]
        return results

    @property
    def annotations(self):
        """Each distinct `Annotation`, sorted."""
        annotations = set()
        for record in self._find_commands("error", "warning", "notice"):
            title = record.get("kvPairs", {}).get("title", "")
            annotations.add(Annotation(record["command"], title, record["arg"]))
        return sorted(annotations)

    @property
    def summary(self):
        """The job summaries as one text, without repeats."""
        contents = [record["content"] for record in self._find_commands("summary")]
        return "\n".join(dict.fromkeys(contents))

    def titles(self, level):
        """Return the titles of the annotations of one level."""
        return [annotation.title for annotation in self.annotations if annotation.level == level]

    def outputs(self, step_id):
        """Return the outputs of the step with this id. Where several steps have the id, the last one wins."""
        records = self._find_commands("set-output")
        return {record["name"]: record["arg"] for record in records if record.get("stepID", [""])[0] == step_id}

    def files(self, artifact):
        """Return the names of an artifact's files."""
        return sorted(path.name for path in (self.artifacts / artifact).iterdir())

    def report(self, artifact="cuwheel-report", name="report.json"):
        """Return the content of a JSON file in an artifact."""
        return json.loads((self.artifacts / artifact / name).read_text())

    def _find_commands(self, *commands):
        """Return the log's records of these workflow commands."""
        return [record for record in self.records if record.get("command") in commands]


class Repository:
    """A user's git repository, in which workflows are run. They have no network, so the test fills the caches first."""

    def __init__(self, work_folder, local_repositories):
        if subprocess.run(["unshare", "-rn", "true"], check=False).returncode != 0:
            skip_unless_in_ci("no network namespace can be made, and act must not run outside one")
        self.work_folder = work_folder  # holds the checkout, the artifacts and act's own files
        self.path = work_folder / "repository"
        self.artifact_store = work_folder / "artifacts"
        self.cache_store = work_folder / "caches"  # GitHub's cache; cache_action.py has its layout
        self.sudo = work_folder / "programs/sudo"
        self.timeout = 600  # in seconds, for one run
        self.env = {"UV_OFFLINE": "1"}  # variables for every run
        self._local_repositories = local_repositories
        self._handlers_by_port = {}
        self._run_ids = itertools.count(1)

        self.path.mkdir(parents=True, exist_ok=True)
        write_script(self.sudo, _SUDO)
        self._git("init", "-q", "-b", "main")
        self._git("remote", "add", "origin", "https://github.com/acme/demo")
        self._git("commit", "-q", "--allow-empty", "-m", "Start")

    def write(self, name, text):
        """Write a file into the checkout, and return its path."""
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def serve(self, handler):
        """Serve HTTP with a handler class during each run. Return the `HOST:PORT` that it has inside the namespace."""
        port = _FIRST_PORT + len(self._handlers_by_port)
        self._handlers_by_port[port] = handler
        return f"127.0.0.1:{port}"

    def imitate_hosted_runners(self):
        """Make each job look like one on GitHub's own runners, which starts with nothing in cuwheel's cache.

        Such a job needs a proxy for PyPI and conda-forge, for whatever it does not restore from GitHub's cache.
        """
        # Each job's workspace is in a folder of its own, which act deletes after the job.
        self.env |= {"RUNNER_ENVIRONMENT": "github-hosted", "CUWHEEL_CACHE_DIR": "../cuwheel-cache"}
        self.env["PIP_NO_CACHE_DIR"] = "1"

    @property
    def cache_keys(self):
        """The keys in GitHub's cache, sorted."""
        return sorted(entry.name for entry in self.cache_store.glob("*/*/*"))

    def run(self, workflow, event="push", payload=None, secrets=None, **variables):
        """Run the text of a workflow for an event, and return the `WorkflowRun`. Other keywords set variables."""
        run_id = next(self._run_ids)
        workflow_file = self.write(".github/workflows/test.yml", workflow)
        event_file = self.work_folder / "event.json"
        event_file.write_text(json.dumps({"repository": {"default_branch": "main"}, **(payload or {})}))
        env = {
            "CUWHEEL_CACHE_DIR": os.environ.get("CUWHEEL_CACHE_DIR") or default_cache_folder(),
            "ARTIFACTS": self.artifact_store,
            "REPOSITORY": self.path,
            "CACHES": self.cache_store,
            "GITHUB_RUN_ID": run_id,
            **self.env,
            **variables,
        }

        command = [_ACT_PATH or conda_program("act", "act"), event, "-W", workflow_file, "-e", event_file]
        command += [f"--secret={name}={value}" for name, value in (secrets or {}).items()]
        command += [f"--env={name}={value}" for name, value in env.items()]
        command += [f"--local-repository={name}={folder}" for name, folder in self._local_repositories.items()]
        command += [f"-P{label}=-self-hosted" for label in ("ubuntu-24.04", "self-hosted")]  # with no container
        command += ["--container-daemon-socket", "-", "--action-offline-mode", "--no-cache-server", "--json"]
        command += ["--action-cache-path", self.work_folder / "act"]
        code, output = self.run_in_namespace(command)

        records = [_parse_log_line(line) for line in output.splitlines()]
        return WorkflowRun(code, records, self.artifact_store / str(run_id))

    def _git(self, *arguments):
        run_checked("git", "-c", "user.name=Test", "-c", "user.email=test@localhost", *arguments, cwd=self.path)

    def run_in_namespace(self, command):
        """Run a command with no network but loopback and this repository's servers. Return its exit code and output."""
        env = {name: value for name, value in os.environ.items() if not name.startswith(_HIDDEN_FROM_ACT)}
        # Make `python3` the Python that runs the tests, because the cache has the launcher's environment for it.
        env["PATH"] = os.pathsep.join([os.path.dirname(sys._base_executable), os.environ["PATH"]])
        env["PATH"] = os.pathsep.join([str(self.sudo.parent), env["PATH"]])
        ports = " ".join(map(str, self._handlers_by_port))
        handlers = list(self._handlers_by_port.values())

        our_end, childs_end = socket.socketpair()
        isolated = ["unshare", "-rn", sys.executable, "-c", _ENTER_NAMESPACE, childs_end.fileno(), ports, *command]
        with (
            our_end,
            childs_end,
            subprocess.Popen(
                map(str, isolated),
                cwd=self.path,
                env=env,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                pass_fds=[childs_end.fileno()],
            ) as child,
        ):
            childs_end.close()
            descriptors = socket.recv_fds(our_end, 1, len(handlers))[1]
            servers = [_serve_socket(*pair) for pair in zip(descriptors, handlers, strict=True)]
            try:
                output, _ = child.communicate(timeout=self.timeout)
            finally:
                child.kill()
                for server in servers:
                    server.shutdown()
                    server.server_close()
        return child.returncode, output


def _parse_log_line(line):
    if line.startswith('{"'):
        return json.loads(line)
    return {"msg": line}


def _serve_socket(descriptor, handler):
    """Serve HTTP in a thread on a socket that is listening already, and return the server."""
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler, bind_and_activate=False)
    server.socket.close()
    server.socket = socket.socket(fileno=descriptor)
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
    return server


@pytest.fixture(scope="session")
def local_repositories(tmp_path_factory):
    """Return the folder that act takes for each `OWNER/NAME@REF`: a copy of this checkout, and the stand-ins.

    Also install the launcher's environment, which a run could not do for lack of a network.
    """
    top = tmp_path_factory.mktemp("mapped")
    ignored = shutil.ignore_patterns(".git", ".*_cache", ".venv", ".whl", "__pycache__", "tests", "docs")
    checkout = shutil.copytree(REPO_ROOT, top / "library", ignore=ignored)
    for path in checkout.glob(".github/workflows/*.yml"):
        path.write_text(expand_self_references(path.read_text()))
    folders = {_THIS_REPOSITORY: checkout}

    users = [*REPO_ROOT.glob("actions/jobs/*/action.yml"), *REPO_ROOT.glob("workflows/*")]
    texts = "".join(path.read_text() for path in users)
    for action, inputs in (STAND_INS | _CHECKOUT).items():
        _write_stand_in(top / action, action, inputs.split())
        commit = re.search(rf"{action}@(\w+)", texts)[1]
        name = "/".join(action.split("/")[:2])  # an action may be a folder of its repository
        folders[f"{name}@{commit}"] = top / name

    locks = ["core", "lief"]
    if not _ACT_PATH:
        locks += ["ziglang", "ghapi"]
    run_checked(
        sys._base_executable, "-c", f"import launcher; launcher.ensure_environment({locks})", cwd=REPO_ROOT / "scripts"
    )
    return folders


def _write_stand_in(folder, action, inputs):
    """Write a composite action that runs artifacts.py or cache_action.py in the place of `action`."""
    script = "cache_action.py" if action.startswith("actions/cache/") else "artifacts.py"
    step = {
        "id": "own",
        "name": "stand in",
        "shell": f"{sys.executable} -E {{0}}",
        "env": {"INPUTS": "${{ toJSON(inputs) }}", "STAND_IN": action},
        "run": (REPO_ROOT / "tests/support" / script).read_text(),
    }
    definition = {
        "name": action,
        "inputs": {name: {"description": name} for name in inputs},
        "runs": {"using": "composite", "steps": [step]},
    }
    if action == "actions/cache/restore":
        definition["outputs"] = {name: {"value": "${{ steps.own.outputs." + name + " }}"} for name in CACHE_OUTPUTS}
    folder.mkdir(parents=True)
    (folder / "action.yml").write_text(yaml.safe_dump(definition))


@pytest.fixture
def repository(tmp_path, local_repositories):
    """Return an empty `Repository`."""
    return Repository(tmp_path, local_repositories)


def expand_self_references(workflow):
    """Return a workflow's text with each `uses: $/PATH`, which act does not know, naming this repository in full."""
    return re.sub(r"uses: \$/(\S+)", r"uses: OWNER/cuwheel/\1@COMMIT", workflow)


def fill_caches(*arguments, code=0):
    """Run cuwheel through its launcher while there is a network, assert its exit code, and return its output."""
    done = run_captured(sys._base_executable, REPO_ROOT / "scripts/run.py", *arguments)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout
