"""A stand-in for the commands of `docker` that cibuildwheel uses, which follows Docker's manual.

It has one container, which exists already. The variable FAKE_DOCKER holds JSON: `root` is the container's folder, and
`prefix` is the words that run a command within.
"""

import json
import os
import shutil
import sys
from pathlib import Path

_API_VERSION = {"ApiVersion": "1.47"}


def main(command, *arguments):
    """Run one command, such as `exec -i NAME sh`."""
    container = json.loads(os.environ["FAKE_DOCKER"])
    if command in ("--version", "version"):
        print(json.dumps({"Client": _API_VERSION, "Server": _API_VERSION}))
    elif command == "image":  # inspect
        print("linux/amd64")
    elif command == "start":  # cibuildwheel creates its container with this shell, and sends commands to its input
        os.execvp(container["prefix"][0], [*container["prefix"], "/bin/bash"])
    elif command == "exec":
        _interactive, _name, *words = arguments
        os.execvp(container["prefix"][0], [*container["prefix"], *words])
    elif command == "cp":  # NAME:FOLDER/. DESTINATION
        source, destination = arguments
        shutil.copytree(Path(container["root"], source.partition(":/")[2]), destination, dirs_exist_ok=True)
    elif command not in ("create", "rm"):
        sys.exit(f"the stand-in for docker has no command {command}")


if __name__ == "__main__":
    main(*sys.argv[1:])
