"""The commands and their flags. This imports nothing heavy, so that --help starts at once."""

import argparse
from typing import Any

from cuwheel import __version__

_LIST: dict[str, Any] = {"action": "append"}
_SWITCH: dict[str, Any] = {"action": "store_true", "default": None}
_FLAGS: dict[str, tuple[str, dict[str, Any]]] = {
    "--format": ("text, json, markdown, sarif or junit", {"metavar": "FORMAT"}),
    "--cache-dir": ("where toolkits, downloads and facts are kept", {"metavar": "DIR"}),
    "--verbose": ("show the output of the tools that cuwheel runs", _SWITCH),
    "--index-url": ("the package index, instead of pip's or uv's", {"metavar": "URL"}),
    "--extra-index-url": ("one more package index", {"metavar": "URL", **_LIST}),
    "--find-links": ("a folder or page of wheels", {"metavar": "DIR", **_LIST}),
    "--no-index": ("use only --find-links and the cache", _SWITCH),
    "--constraint": ("a pip constraints file for the wheel's dependencies", {"metavar": "FILE", **_LIST}),
    "--extra": ("take the wheel as installed with this extra", {"metavar": "NAME", **_LIST}),
    "--platform": ("the platform to fetch a requirement for, such as manylinux_2_28_aarch64", {"metavar": "TAG"}),
    "--python-version": ("the Python to fetch a requirement for, such as 3.12", {"metavar": "V"}),
    "--output": ("the folder for the wheel (default: wheelhouse)", {"metavar": "DIR"}),
    "--cuda": ("the CUDA version of the build (default: that of torch, or else 13.0)", {"metavar": "V"}),
    "--torch": ("the torch of the build: 2.9, 2.9.1 or latest", {"metavar": "V"}),
    "--torch-index-url": ("PyTorch's index or a mirror, for a torch that PyPI lacks", {"metavar": "URL_OR_DIR"}),
    "--build-requires": ("one more package for the build", {"metavar": "REQ", **_LIST}),
    "--build-environment": (
        "a variable for the build; it may use {cuda} and others",
        {"metavar": "KEY=VALUE", **_LIST},
    ),
    "--before-build": ("a shell command to run in the project's folder before each build", {"metavar": "CMD"}),
    "--jobs": ("how many compilers to run at once (default: what the cores and memory allow)", {"metavar": "N"}),
    "--force-arch": ("let --arch overrule the architectures that the build itself names", _SWITCH),
    "--cpu-only": ("build without CUDA", _SWITCH),
    "--label": ("the wheel's local version, such as cu{cuda_nodot}torch{torch}", {"metavar": "TEMPLATE"}),
    "--name-suffix": ("what to add to the package's name, such as cu{cuda_major}", {"metavar": "TEMPLATE"}),
    "--components": ("toolkit components besides the compiler, such as cublas,cufft", {"metavar": "A,B", **_LIST}),
    "--source": ("where the toolkit comes from: auto, or a list of pypi, conda, redist and local", {"metavar": "LIST"}),
    "--mirror": ("a copy of NVIDIA's archives and their manifests", {"metavar": "URL_OR_DIR"}),
    "--conda-channel": ("a mirror of conda-forge", {"metavar": "URL_OR_DIR"}),
    "--local": ("for the local source: a toolkit, an environment or a folder of archives", {"metavar": "DIR", **_LIST}),
    "--lock": ("the toolkit's lock file", {"metavar": "FILE"}),
    "--shell": ("sh, fish, powershell or cmd", {"metavar": "SHELL"}),
    "--max-size": ("the most disk for toolkits to keep (default: 10G)", {"metavar": "SIZE", "default": "10G"}),
    "--pythons": ("the Pythons to build for, as versions or paths (default: this one)", {"metavar": "LIST", **_LIST}),
    "--host-compiler": ("auto, system, conda or the path of a C++ compiler", {"metavar": "WHICH"}),
    "--manylinux": ("build against this glibc, such as 2_28, and tag the wheel so", {"metavar": "LEVEL"}),
    "--config-setting": ("a setting for the build backend", {"metavar": "KEY=VALUE", **_LIST}),
    "--build-constraint": ("a pip constraints file for the build's requirements", {"metavar": "FILE", **_LIST}),
    "--no-build-isolation": ("build with the packages that the Python has", _SWITCH),
    "--majors": (
        "the CUDA majors to run with, such as 12,13 (default: all that are safe)",
        {"metavar": "LIST", **_LIST},
    ),
    "--default-major": ("the major whose packages stay required without an extra: 12, build or none", {"metavar": "N"}),
    "--wrap-only": ("wrap only the binaries that match", {"metavar": "PATTERN", **_LIST}),
    "--arch": ("GPUs that the wheel must serve, such as sm_80,sm_90", {"metavar": "LIST", **_LIST}),
    "--driver": ("the oldest driver that the wheel promises, such as 535", {"metavar": "V"}),
    "--fail-on": ("what makes the exit code 1: error (the default), warning or never", {"metavar": "LEVEL"}),
    "--no-lowest": ("skip what is tried with the lowest versions, which downloads old releases", _SWITCH),
    "--against": ("report what is lost since this wheel", {"metavar": "OLD_WHEEL", "default": ""}),
    "--dry-run": ("say what would be done, and change nothing", _SWITCH),
    "--bounds": (
        "build (the default): at least the build's CUDA; symbols: the oldest with every symbol",
        {"metavar": "KIND"},
    ),
    "--relax": ("with --bounds symbols, also widen the bounds that the wheel declares", _SWITCH),
    "--preloader": ("add Python code that loads the libraries that no search path can reach", _SWITCH),
    "--drop-signature": ("edit a signed Windows binary, which loses its signature", _SWITCH),
    "--binary": ("limit explicit edits to the members that match", {"metavar": "PATTERN", **_LIST}),
    "--set-rpath": ("explicit edit: set DT_RPATH; an empty value removes the search path", {"metavar": "PATH"}),
    "--set-runpath": ("explicit edit: set DT_RUNPATH", {"metavar": "PATH"}),
    "--add-needed": (
        "explicit edit: need one more library; on Windows also as NAME.dll!FUNCTION",
        {"metavar": "NAME", **_LIST},
    ),
    "--remove-needed": ("explicit edit: stop needing a library", {"metavar": "NAME", **_LIST}),
    "--replace-needed": ("explicit edit: need NEW instead of OLD", {"metavar": ("OLD", "NEW"), "nargs": 2, **_LIST}),
    "--clear-execstack": ("explicit edit: stop asking for an executable stack", _SWITCH),
    "--require-gpu": ("fail if there is no GPU, instead of skipping the tests", _SWITCH),
    "--no-old-cuda": ("skip the import with an old CUDA on the search path, which downloads one", _SWITCH),
    "--import-timeout": ("how long an import may take (default: 300)", {"metavar": "SECONDS"}),
    "--test-timeout": ("how long the tests may take (default: 3600)", {"metavar": "SECONDS"}),
    "--jit-seconds": ("how long to compile PTX on each GPU (default: 60)", {"metavar": "SECONDS"}),
    "--junit": ("also write the report to this file, as JUnit XML", {"metavar": "FILE"}),
    "--python": ("the Python, or the folder, of an existing environment", {"metavar": "PYTHON", "default": ""}),
    "--test-command": ("a shell command that tests the installed wheel on a GPU", {"metavar": "CMD"}),
    "--test-requires": ("a package that the test command needs", {"metavar": "REQUIREMENT", **_LIST}),
    "--project": ("the project whose settings apply, and whose tests run on a GPU", {"metavar": "DIR", "default": ""}),
    "--with-python": ("test with this Python version", {"metavar": "V", "default": ""}),
    "--with-cuda": ("test with the libraries of this CUDA release", {"metavar": "V", "default": ""}),
    "--section": ("the part of the file that applies: pull-request or sweep", {"choices": ("pull-request", "sweep")}),
    "--fork": ("plan for a fork's pull request, which gets no self-hosted runner", _SWITCH),
    "--published": ("plan a sweep of published wheels, with nothing to build", _SWITCH),
    "--only-os": ("instead of the file's list of systems", {"metavar": "LIST", "default": ""}),
    "--only-cuda": ("instead of the file's list of CUDA versions", {"metavar": "LIST", "default": ""}),
    "--only-python": ("instead of the file's list of Pythons", {"metavar": "LIST", "default": ""}),
    "--state": (
        "the file that holds what the last sweep found, and gets this one's",
        {"metavar": "FILE", "default": ""},
    ),
    "--cell": ("this sweep's name within the state, if several share it", {"metavar": "NAME", "default": ""}),
    "--smoke": ("also install, import and test each wheel", _SWITCH),
    "--release": ("fail if two builds made wheels of one name", _SWITCH),
}
_SHORT = {"--output": "-o", "--verbose": "-v", "--constraint": "-c", "--pythons": "--python", "--config-setting": "-C"}
_COMMON = "--format --cache-dir --verbose --index-url --extra-index-url --find-links --no-index"
_RESOLVING = "--constraint --extra"
_FETCHING = "--platform --python-version"
_CHECKING = "--arch --driver --fail-on"
_SOURCING = "--source --mirror --conda-channel --local"
_BUILT_WITH = "--cuda --torch --torch-index-url"
_BUILDING = (
    f"--output {_BUILT_WITH} --cpu-only --components {_SOURCING} --lock --pythons --host-compiler --manylinux"
    " --config-setting --build-requires --build-constraint --no-build-isolation --build-environment --before-build"
    " --jobs --force-arch --label --name-suffix"
)
_WRAPPING = "--majors --default-major --wrap-only --drop-signature"
_MENDING = "--bounds --relax --preloader"
_EXPLICIT = "--binary --set-rpath --set-runpath --add-needed --remove-needed --replace-needed --clear-execstack"
_TESTING = (
    "--require-gpu --test-command --test-requires --no-old-cuda --import-timeout --test-timeout --jit-seconds --junit"
)
_CELL = "--project --with-python --with-cuda"
_VERSION = "12, 12.6, 12.6.3 or latest"
_GROUPS = {"toolkit": "install and manage CUDA toolkits"}
_PROJECT = "a folder with a pyproject.toml or setup.py, an sdist, or a requirement such as pycuda==2026.1"
_WHEEL = "a file, a folder, a glob, or a requirement such as torch==2.5.1"

# name -> what it does, its argument (in brackets if it is optional), what that is, and its flags
COMMANDS = {
    "ship": (
        "run the whole pipeline: toolkit, build, wrap, patch, check and smoke",
        "PROJECT",
        _PROJECT,
        f"{_BUILDING} {_WRAPPING} {_MENDING} {_RESOLVING} {_CHECKING} --no-lowest {_TESTING}",
    ),
    "toolkit install": (
        "install a CUDA toolkit into the cache",
        "[V]",
        f"{_VERSION}; not needed with --lock",
        f"--components {_SOURCING} --lock --platform",
    ),
    "toolkit list": (
        "list the CUDA releases that can be installed",
        "[V]",
        "only those that match",
        f"{_SOURCING} --platform",
    ),
    "toolkit lock": (
        "record a toolkit's exact files and hashes",
        "V",
        _VERSION,
        f"--components {_SOURCING} --lock --platform",
    ),
    "toolkit env": (
        "print the variables that lead a shell to a toolkit, installing it if need be",
        "[V]",
        _VERSION,
        f"--shell --components {_SOURCING} --lock",
    ),
    "toolkit prune": ("remove the toolkits that were used longest ago", "", "", "--max-size --dry-run"),
    "build": (
        "build a project's wheel with a chosen CUDA",
        "PROJECT",
        _PROJECT,
        f"{_BUILDING} --arch --fail-on",
    ),
    "repair": (
        "vendor, tag, wrap, patch and check a wheel that was built elsewhere",
        "WHEEL",
        "a file, a folder or a glob",
        f"--output {_BUILT_WITH} --manylinux {_WRAPPING} {_MENDING} {_RESOLVING} {_CHECKING} --no-lowest",
    ),
    "wrap": (
        "make a wheel open CUDA's libraries at the first call, in any safe major",
        "WHEEL",
        _WHEEL,
        f"--output --cuda {_WRAPPING} {_FETCHING} --project",
    ),
    "patch": (
        "mend what check finds, or make explicit edits",
        "WHEEL",
        f"{_WHEEL}; for explicit edits, also a bare ELF or PE file",
        f"--output --dry-run {_MENDING} {_EXPLICIT} --drop-signature {_RESOLVING} {_FETCHING} {_CHECKING} --project"
        f" {_BUILT_WITH}",
    ),
    "check": (
        "predict where a wheel will and will not load",
        "WHEEL",
        _WHEEL,
        f"{_CHECKING} --against --no-lowest {_RESOLVING} {_FETCHING} --project {_BUILT_WITH}",
    ),
    "smoke": (
        "install a wheel in a new environment, import it, load its kernels and try its libraries",
        "WHEEL",
        f"{_WHEEL}; with --python, also an installed package",
        f"--python {_CELL} {_TESTING} --no-lowest --fail-on {_RESOLVING} {_BUILT_WITH}",
    ),
    "doctor": (
        "say why an installed package does not load, and what cures it",
        "[PACKAGE]",
        "its name or its module; without one, all that use CUDA",
        "--python --extra --import-timeout",
    ),
    "plan": (
        "work out the jobs that build and test a matrix of systems, CUDA versions and Pythons",
        "[FILE]",
        "the matrix file (default: .github/cuwheel.yml)",
        "--section --fork --published --only-os --only-cuda --only-python",
    ),
    "sweep": (
        "try wheels with today's newest dependencies, and name the release that broke one",
        "WHEEL",
        _WHEEL,
        f"--state --cell --smoke {_CELL} {_CHECKING} {_RESOLVING} {_FETCHING} {_TESTING}",
    ),
    "report": (
        "merge the reports of a matrix's jobs, and judge every cell",
        "FOLDER",
        "it holds plan.json, and ID.json for each job",
        "--state --release",
    ),
}


def defaults(command: str) -> dict[str, Any]:
    """A command's flags as they are when none is given."""
    return {_name(flag): _FLAGS[flag][1].get("default") for flag in f"{COMMANDS[command][3]} {_COMMON}".split()}


def is_switch(name: str) -> bool:
    return any(_name(flag) == name and options is _SWITCH for flag, (_, options) in _FLAGS.items())


def _name(flag: str) -> str:
    return flag[2:].replace("-", "_")


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="cuwheel", description="Ship CUDA wheels that load on every user's machine.")
    top.add_argument("--version", action="version", version=f"cuwheel {__version__}")
    commands = top.add_subparsers(metavar="COMMAND", required=True)
    parents = {"": commands}
    for name, (purpose, argument, meaning, flags) in COMMANDS.items():
        group, _, word = name.rpartition(" ")
        if group not in parents:
            parent = commands.add_parser(group, help=_GROUPS[group], description=_GROUPS[group], allow_abbrev=False)
            parents[group] = parent.add_subparsers(metavar="ACTION", required=True)
        command = parents[group].add_parser(word, help=purpose, description=purpose, allow_abbrev=False)
        command.set_defaults(command=name, subjects=[])
        if argument.startswith("["):
            command.add_argument("subject", metavar=argument.strip("[]"), help=meaning, nargs="?", default="")
        elif argument:
            command.add_argument("subjects", metavar=argument, help=meaning, nargs="+" if argument == "WHEEL" else 1)
        for flag in f"{flags} {_COMMON}".split():
            spellings, (text, options) = filter(None, (_SHORT.get(flag), flag)), _FLAGS[flag]
            command.add_argument(*spellings, help=text, **{"dest": _name(flag), **options})
    return top
