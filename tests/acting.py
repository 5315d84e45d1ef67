"""Run a workflow with act, in a network namespace that has loopback alone."""

import os
import shutil
import subprocess
import sys

from conftest import unavailable
from cuwheel.cache import default_root
from kit import ROOT, sh
from tools import conda_program

# Brings loopback up without iproute2, refuses to go on if the namespace has any other interface, then starts act.
ISOLATED = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))
flags = lambda name: fcntl.ioctl(socket.socket(), 0x8913, struct.pack("40s", name.encode()))[16]
up = [name for _, name in socket.if_nameindex() if flags(name) & 1]
assert up == ["lo"], up
os.execv(sys.argv[1], sys.argv[1:])
"""


def act(repository, workflow, **variables):
    """`cuwheel/cuwheel@v1` is this checkout. There is no network, so the caller fills the caches first."""
    if subprocess.run(["unshare", "-rn", "true"], check=False).returncode:
        unavailable("no network namespace can be made, and act must not run outside one")
    library = repository.with_name("library")
    if not library.exists():
        shutil.copytree(ROOT, library, ignore=shutil.ignore_patterns(".git", ".*_cache", ".venv", "__pycache__"))
    (repository / ".github/workflows").mkdir(parents=True, exist_ok=True)
    (repository / ".github/workflows/test.yml").write_text(workflow)
    sh("git", "init", "-q", cwd=repository)
    cache = os.environ.get("CUWHEEL_CACHE_DIR") or default_root()
    flags = [
        f"--env={name}={value}" for name, value in {"UV_OFFLINE": 1, "CUWHEEL_CACHE_DIR": cache, **variables}.items()
    ]
    flags += ["-P", "builder=-self-hosted", "--container-daemon-socket", "-", "--action-offline-mode"]
    flags += ["--no-cache-server", "--json", "--action-cache-path", repository.with_name("act")]
    flags += ["--local-repository", f"cuwheel/cuwheel@v1={library}"]
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    command = ["unshare", "-rn", sys.executable, "-c", ISOLATED, conda_program("act", "act"), *flags]
    return subprocess.run(
        command, cwd=repository, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
