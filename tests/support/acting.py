"""Run workflows with act, from a repository of their own, in a network namespace that has loopback alone.

PYTEST_DONT_REWRITE: tests import this before they name it as a plugin.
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

import pytest
import yaml

from cuwheel.storage.cache import default_root
from tests.support.kit import ROOT, sh
from tests.support.tools import conda_program, unavailable

LIBRARY = "OWNER/cuwheel@COMMIT"
ACT = os.environ.get("ACT")  # on a machine with no network, the program's path
# Brings loopback up without iproute2, refuses to go on if the namespace has any other interface, hands listening
# sockets out to the test, and starts act.
ISOLATED = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))
flags = lambda name: fcntl.ioctl(socket.socket(), 0x8913, struct.pack("40s", name.encode()))[16]
up = [name for _, name in socket.if_nameindex() if flags(name) & 1]
assert up == ["lo"], up
servers = [socket.create_server(("127.0.0.1", int(port))) for port in sys.argv[2].split()]
with socket.socket(fileno=int(sys.argv[1])) as out:
    socket.send_fds(out, [b"."], [server.fileno() for server in servers])
os.execv(sys.argv[3], sys.argv[3:])
"""
# act cannot run the artifact actions, and nothing may be published. These take the same inputs.
STAND_INS = {
    "actions/upload-artifact": "name path if-no-files-found retention-days compression-level overwrite",
    "actions/download-artifact": "name path pattern merge-multiple run-id github-token",
    "pypa/gh-action-pypi-publish": "packages-dir",
}


@dataclass
class Run:
    code: int
    records: list
    artifacts: Path

    @functools.cached_property
    def log(self):
        return "\n".join(record["msg"].rstrip("\n") for record in self.records)

    @property
    def jobs(self):
        """The result of each job that ran, by its name."""
        ended = (record for record in self.records if record.get("jobResult") in ("success", "failure"))
        return {
            (one.get("matrix") or {}).get("name") or one["jobID"]: one["jobResult"] for one in ended if "jobID" in one
        }

    @property
    def annotations(self):
        return sorted({(r["command"], r.get("kvPairs", {}).get("title", ""), r["arg"]) for r in self._commands()})

    def _commands(self):
        return (record for record in self.records if record.get("command") in ("error", "warning", "notice"))

    @property
    def summary(self):
        return "\n".join(dict.fromkeys(one["content"] for one in self.records if one.get("command") == "summary"))

    def outputs(self, step):
        """Of the last step with this id."""
        return {
            record["name"]: record["arg"]
            for record in self.records
            if record.get("command") == "set-output" and record.get("stepID", [""])[0] == step
        }

    def files(self, artifact):
        return sorted(path.name for path in (self.artifacts / artifact).iterdir())

    def report(self, artifact="cuwheel-report", name="report.json"):
        return json.loads((self.artifacts / artifact / name).read_text())


class Repository:
    """A user's. There is no network, so the caller fills the caches first."""

    def __init__(self, folder, mapped):
        if subprocess.run(["unshare", "-rn", "true"], check=False).returncode:
            unavailable("no network namespace can be made, and act must not run outside one")
        self.top, self.path, self.servers, self.env = folder, folder / "repository", {}, {"UV_OFFLINE": "1"}
        self.store, self.runs, self.mapped = folder / "artifacts", itertools.count(1), mapped
        self.path.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")
        self.git("remote", "add", "origin", "https://github.com/acme/demo")
        self.git("commit", "-q", "--allow-empty", "-m", "Start")

    def git(self, *arguments):
        sh("git", "-c", "user.name=Test", "-c", "user.email=test@localhost", *arguments, cwd=self.path)

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)
        return self.path / name

    def serve(self, handler):
        """Its address inside the namespace."""
        self.servers[port := 8001 + len(self.servers)] = handler
        return f"127.0.0.1:{port}"

    def run(self, workflow, event="push", payload=None, *flags, **variables):
        number = next(self.runs)
        (self.top / "event.json").write_text(json.dumps(payload or {}))
        cache = os.environ.get("CUWHEEL_CACHE_DIR") or default_root()
        env = {"CUWHEEL_CACHE_DIR": cache, "ARTIFACTS": self.store, "GITHUB_RUN_ID": number, **self.env, **variables}
        command = [ACT or conda_program("act", "act"), event, *flags]
        command += ["-W", self.write(".github/workflows/test.yml", workflow), "-e", self.top / "event.json"]
        command += [f"--env={name}={value}" for name, value in env.items()]
        command += [f"--local-repository={name}={folder}" for name, folder in self.mapped.items()]
        command += [f"-P{label}=-self-hosted" for label in ("ubuntu-24.04", "self-hosted")]
        command += ["--container-daemon-socket", "-", "--action-offline-mode", "--no-cache-server", "--json"]
        code, output = self._isolated([*command, "--action-cache-path", self.top / "act"])
        records = [json.loads(line) if line.startswith('{"') else {"msg": line} for line in output.splitlines()]
        return Run(code, records, self.store / str(number))

    def _isolated(self, command):
        # `python3` is the one that the tests run on, whose launcher environment is in the cache.
        path = os.pathsep.join([os.path.dirname(sys._base_executable), os.environ["PATH"]])
        env = {k: v for k, v in os.environ.items() if not re.match("PYTHONPATH|GITHUB_|GH_|RUNNER_", k)} | {
            "PATH": path
        }
        ours, theirs = socket.socketpair()
        start = ["unshare", "-rn", sys.executable, "-c", ISOLATED, theirs.fileno(), " ".join(map(str, self.servers))]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "pass_fds": [theirs.fileno()]}
        with ours, theirs, subprocess.Popen(map(str, [*start, *command]), cwd=self.path, env=env, **options) as child:
            theirs.close()
            descriptors = socket.recv_fds(ours, 1, len(self.servers))[1]
            servers = [_adopt(one, handler) for one, handler in zip(descriptors, self.servers.values(), strict=True)]
            try:
                output = child.communicate(timeout=600)[0]
            finally:
                child.kill()
                for server in servers:
                    server.shutdown()
                    server.server_close()
        return child.returncode, output


def _adopt(descriptor, handler):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler, bind_and_activate=False)
    server.socket.close()
    server.socket = socket.socket(fileno=descriptor)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    return server


@pytest.fixture(scope="session")
def mapped(tmp_path_factory):
    """The folders that act takes for repositories. It does not know `$/`, so the copy of this one spells that out."""
    top = tmp_path_factory.mktemp("mapped")
    ignored = shutil.ignore_patterns(".git", ".*_cache", ".venv", ".whl", "__pycache__", "tests", "docs")
    folders = {LIBRARY: shutil.copytree(ROOT, top / "library", ignore=ignored)}
    for path in folders[LIBRARY].glob(".github/workflows/*.yml"):
        path.write_text(spelt_out(path.read_text()))
    pins = "".join(path.read_text() for path in (*ROOT.glob(".github/workflows/*"), *ROOT.glob("workflows/*")))
    for name, inputs in STAND_INS.items():
        step = {
            "name": "stand in",
            "shell": f"{sys.executable} -E {{0}}",
            "env": {"INPUTS": "${{ toJSON(inputs) }}", "STAND_IN": name},
            "run": (ROOT / "tests/support/artifacts.py").read_text(),
        }
        declared = {key: {"description": key} for key in inputs.split()}
        (folder := top / name).mkdir(parents=True)
        (folder / "action.yml").write_text(
            yaml.safe_dump({"name": name, "inputs": declared, "runs": {"using": "composite", "steps": [step]}})
        )
        folders[re.search(rf"{name}@\w+", pins)[0]] = folder
    groups = ["core", "lief"] if ACT else ["core", "lief", "ziglang", "ghapi"]
    sh(sys._base_executable, "-c", f"import launcher; launcher.environment({groups})", cwd=ROOT / "scripts")
    return folders


@pytest.fixture
def repository(tmp_path, mapped):
    return Repository(tmp_path, mapped)


def spelt_out(workflow):
    return re.sub(r"uses: \$/(\S+)", r"uses: OWNER/cuwheel/\1@COMMIT", workflow)


def launch(*arguments, code=0):
    """Run cuwheel as an action does, to fill the caches while there is a network."""
    command = map(str, (sys._base_executable, ROOT / "scripts/run.py", *arguments))
    done = subprocess.run(list(command), capture_output=True, text=True, check=False)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout
