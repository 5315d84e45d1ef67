"""Run cuwheel or its tests in a cached virtual environment, which is made from the lock files in scripts/locks.

A lock is a requirements file with hashes, for one group of dependencies such as `core` or `lief`. The environment is
named by a hash of all the locks. Each lock is installed into its own folder the first time that a command needs it,
and that folder appears by one atomic rename. So several jobs may start at once, or be killed at any point.

This runs before any dependency is installed, so it imports only those modules of cuwheel that need none.
Run as `launcher.py FOLDER`, it installs the lock that the folder is named after, for cuwheel/util/optional_deps.py.
"""

import contextlib
import hashlib
import importlib.util
import os
import signal
import subprocess
import sys
import sysconfig
import tempfile
import venv
from collections.abc import Iterator, Sequence
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent
LOCKS = SCRIPTS / "locks"
# The heavy dependencies that a command always uses. Any others are installed on first use. LIEF edits binaries, and
# ziglang is a C compiler.
_HEAVY_GROUPS_BY_COMMAND = {
    "ship": ("lief", "ziglang"),
    "jobs/build": ("lief", "ziglang"),
    "repair": ("lief", "ziglang"),
    "wrap": ("lief", "ziglang"),
    "build": ("lief",),
    "patch": ("lief",),
}
_ALL_RUNTIME_GROUPS = ("core", "lief", "ziglang", "py-rattler", "auditwheel", "delvewheel", "ghapi")
_PARALLEL_PYTEST_FLAGS = ("--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile")
_LINTERS = (
    ("-m", "ruff", "check"),
    ("-m", "ruff", "format", "--check"),
    ("-m", "mypy"),
    ("-m", "mypy", "--platform=win32", "--cache-dir=.mypy_cache/win32"),
    ("-c", "from importlinter.cli import lint_imports_command as main; main()", "--no-logo"),
)
# `python -c _RUN_MODULE_FROM_PATH PATH MODULE ...` is `python -m MODULE ...` with PATH first on sys.path.
_RUN_MODULE_FROM_PATH = (
    "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)
_EXIT_MACHINE_ERROR = 3  # as for cuwheel's MachineError
_EXIT_INTERRUPTED = 130
_PIP_ERROR_LINES = 8


class SetupError(Exception):
    """The environment's dependencies could not be installed."""


def run_cuwheel(arguments: Sequence[str]) -> int:
    """Run a command line of cuwheel, in place of this process where the system allows it.

    `--action COMMAND` is how the actions start a command. Its inputs are then in the environment.
    """
    module = "cuwheel"
    if arguments[:1] == ["--action"]:
        module = "cuwheel.github"
        arguments = arguments[1:]
    groups = ["core"]
    if arguments:
        groups += _HEAVY_GROUPS_BY_COMMAND.get(arguments[0], ())
    python = _ensure_environment_or_exit(groups)

    command = [python, "-I", "-c", _RUN_MODULE_FROM_PATH, str(SCRIPTS), module, *arguments]
    os.environ["CUWHEEL_STARTED_BY"] = sys.executable  # `cuwheel doctor` inspects the user's Python
    if sys.platform == "win32":
        from cuwheel.util import windows_job

        # Windows has no exec. Ctrl-C is left to the child, which gets it too, and the child ends if this process does.
        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, lambda *_: None)
        # The child starts suspended. `holding` puts it into a Windows job object, and then lets it run.
        child = subprocess.Popen(command, creationflags=windows_job.SUSPENDED)
        with windows_job.holding(child):
            return child.wait()
    return os.execv(python, command)


def run_tests(arguments: Sequence[str]) -> int:
    """Run pytest. With `--lint`, run the linters, and with `--prepare FOLDER`, build what the GPU tests need."""
    if arguments[:1] == ["--prepare"]:
        paths = [os.path.abspath(path) for path in arguments[1:]]
        return run_tool(["test"], "-m", "tests.support.prepared", *paths)
    if arguments[:1] == ["--lint"]:
        exit_codes = [run_tool(["lint"], *linter) for linter in _LINTERS]
        return max(exit_codes)
    return run_tool(["test"], "-m", "pytest", *_PARALLEL_PYTEST_FLAGS, *arguments)


def run_tool(groups: Sequence[str], *arguments: str) -> int:
    """Run Python in the checkout, with all of cuwheel's dependencies and those of some development groups."""
    python = _ensure_environment_or_exit([*_ALL_RUNTIME_GROUPS, *groups])
    variables = os.environ | {"PYTHONPATH": str(SCRIPTS)}
    try:
        return subprocess.call([python, *arguments], cwd=SCRIPTS.parent, env=variables)
    except KeyboardInterrupt:
        raise SystemExit(_EXIT_INTERRUPTED) from None


def ensure_environment(groups: Sequence[str]) -> Path:
    """Make the environment and install these groups' locks, as far as that is still needed. Return its Python."""
    root = ensure_empty_environment()
    for group in groups:
        if not _is_whole(root / "locks" / group):
            print(f"[setup] installing {group}", file=sys.stderr, flush=True)
            _install_group(root / "locks" / group)

    if sys.platform == "win32":
        return root / "Scripts/python.exe"
    return root / "bin/python"


def ensure_empty_environment() -> Path:
    """Make the environment if there is none, without installing anything into it. Return its folder."""
    lock_texts = {lock.stem: lock.read_text("utf-8") for lock in sorted(LOCKS.glob("*.txt"))}
    identity = repr((lock_texts, sys.version, sys.base_prefix))
    root = cache_root() / "environments" / hashlib.sha256(identity.encode()).hexdigest()[:16]
    if not _is_whole(root):
        with _making_folder(root) as new_root:
            _create_empty_environment(new_root, all_groups=list(lock_texts))
    with contextlib.suppress(OSError):  # a cache may be shared read-only
        os.utime(root)  # `cuwheel cache prune` spares an environment that was used lately
    return root


def _ensure_environment_or_exit(groups: Sequence[str]) -> str:
    """Return the environment's Python, or report why there is none and exit as cuwheel would."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a cancelled job leaves no half-made folder
    try:
        return str(ensure_environment(groups))
    except (SetupError, OSError) as error:
        print(f"cuwheel: error: its environment could not be set up: {error}", file=sys.stderr)
        raise SystemExit(_EXIT_MACHINE_ERROR) from None
    except KeyboardInterrupt:
        raise SystemExit(_EXIT_INTERRUPTED) from None


def cache_root() -> Path:
    """Return the same folder as cuwheel.storage.cache.default_cache_folder, which cannot be imported yet."""
    configured = os.environ.get("CUWHEEL_CACHE_DIR", "").strip()
    if configured:
        return Path(configured).expanduser().absolute()
    user_cache_variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    parent = os.environ.get("RUNNER_TOOL_CACHE") or os.environ.get(user_cache_variable) or Path.home() / ".cache"
    return Path(parent, "cuwheel")


def _create_empty_environment(root: Path, all_groups: Sequence[str]) -> None:
    """Make a virtual environment that has an empty folder on its sys.path for each group."""
    venv.EnvBuilder(symlinks=sys.platform != "win32").create(root)
    scheme = "nt" if sys.platform == "win32" else "posix_prefix"
    site_packages = Path(sysconfig.get_path("purelib", scheme, {"base": str(root)}))
    site_packages.mkdir(parents=True, exist_ok=True)

    pth_lines = []
    for group in all_groups:
        folder = root / "locks" / group
        folder.mkdir(parents=True)  # Python 3.15 complains of a folder that is listed and absent
        pth_lines.append(f"{os.path.relpath(folder, site_packages)}\n")
    (site_packages / "locks.pth").write_text("".join(pth_lines))


def _is_whole(folder: Path) -> bool:
    """Return whether a folder was finished, and still has every file that it was made with."""
    from cuwheel.storage import files, inventory

    # A folder with no list of its files was never finished. `long_path` lifts Windows's limit of 260 characters.
    return inventory.is_intact(files.long_path(folder), unrecorded=False)


def _install_group(folder: Path) -> None:
    """Install the lock that the folder is named after."""
    with _making_folder(folder) as new_folder:
        _install(LOCKS / f"{folder.name}.txt", new_folder)


@contextlib.contextmanager
def _making_folder(folder: Path) -> Iterator[Path]:
    """Yield an empty folder to fill, and then rename it to `folder`, replacing an empty or damaged folder."""
    from cuwheel.storage import files, inventory

    folder.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(dir=folder.parent, prefix=".partial-"))
    new_folder = scratch / "new"
    try:
        new_folder.mkdir()  # a lock may have nothing for this system
        yield new_folder
        inventory.record(files.long_path(new_folder))

        with contextlib.suppress(OSError):
            folder.rmdir()  # succeeds only for an empty placeholder
        if folder.exists() and not _is_whole(folder):
            with contextlib.suppress(FileNotFoundError):
                files.rename(folder, scratch / "damaged")
        try:
            files.rename(new_folder, folder)
        except OSError:
            if not folder.exists():  # otherwise another job was faster
                raise
    finally:
        files.remove_tree(scratch)


def _install(lock: Path, folder: Path) -> None:
    """Install a lock into a folder with pip, so that the user's index, proxy and certificate settings apply."""
    from cuwheel.storage import files

    flags = ["--quiet", "--require-hashes", "--no-deps", "--only-binary=:all:", "--disable-pip-version-check"]
    if sys.platform == "win32":
        flags.append("--no-compile")  # making a file is slow there, and few of the modules are used
    command = [*_find_pip(), "install", *flags, "--target", str(files.long_path(folder)), "-r", str(lock)]
    # The user's settings for their own installs would get in the way of this one.
    variables = os.environ | {"PIP_USER": "0", "PIP_REQUIRE_VIRTUALENV": "0", "PIP_CONSTRAINT": os.devnull}
    completed = subprocess.run(command, env=variables, capture_output=True, text=True, errors="replace", check=False)
    if completed.returncode:
        last_lines = completed.stderr.strip().splitlines()[-_PIP_ERROR_LINES:]
        raise SetupError("pip failed:\n" + "\n".join(last_lines))


def _find_pip() -> list[str]:
    """Return the command that runs this Python's pip, or else the wheel of pip that comes with Python."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    ensurepip_wheels = Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled")
    wheels_folder = Path(sysconfig.get_config_var("WHEEL_PKG_DIR") or ensurepip_wheels)
    wheel = next(wheels_folder.glob("pip-*.whl"), None)
    if wheel is None:
        raise SetupError(f"{sys.executable} has no pip; install it, on Debian or Ubuntu as the package python3-pip")
    # Not `python WHEEL/pip`: on Windows, a program that is named pip will not install pip.
    return [sys.executable, "-c", _RUN_MODULE_FROM_PATH, str(wheel), "pip"]


if __name__ == "__main__":
    sys.path.insert(0, str(SCRIPTS))
    try:
        _install_group(Path(sys.argv[1]))
    except (SetupError, OSError) as failure:
        sys.exit(str(failure))
