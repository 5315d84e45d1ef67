"""Make the environment that run.py and test.py use. It imports only what needs no more than the standard library.

The environment is a virtual one, named after the locks. Each lock installs into a folder of its own, the first
time that a command needs it, and appears by one rename. So jobs may start at once, and be killed at any point.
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
# The heavy dependencies, by the commands that use them. Those that only some runs need are asked for by
# cuwheel/util/optional_deps.py.
_NEEDS = {
    **dict.fromkeys(("ship", "repair", "wrap"), ("lief", "ziglang")),
    **dict.fromkeys(("build", "patch"), ("lief",)),
}
_IN_PARALLEL = ("--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile")
_START = (
    "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)


class SetupError(Exception):
    pass


def run_cuwheel(arguments: Sequence[str]) -> int:
    """`--action COMMAND` is how the actions start a command: its inputs are then in the environment."""
    module = "cuwheel.github" if arguments[:1] == ["--action"] else "cuwheel"
    arguments = arguments[module != "cuwheel" :]
    command = [
        _python(("core", *_NEEDS.get(arguments[0] if arguments else "", ()))),
        "-I",
        "-c",
        _START,
        str(SCRIPTS),
        module,
    ]
    os.environ["CUWHEEL_STARTED_BY"] = sys.executable  # doctor looks at this one's packages, not at cuwheel's own
    if sys.platform == "win32":
        from cuwheel.util import windows_job

        # Windows has no exec. Ctrl-C is left to the child, which gets it too, and the child ends if this process does.
        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, lambda *_: None)
        with windows_job.holding(
            child := subprocess.Popen([*command, *arguments], creationflags=windows_job.SUSPENDED)
        ):
            return child.wait()
    return os.execv(command[0], [*command, *arguments])


def run_tests(arguments: Sequence[str]) -> int:
    if arguments[:1] == ["--prepare"]:
        return run_tool(["test"], "-m", "tests.support.prepared", *map(os.path.abspath, arguments[1:]))
    if arguments[:1] != ["--lint"]:
        return run_tool(["test"], "-m", "pytest", *_IN_PARALLEL, *arguments)
    checks = (
        ("-m", "ruff", "check"),
        ("-m", "ruff", "format", "--check"),
        ("-m", "mypy"),
        ("-m", "mypy", "--platform=win32", "--cache-dir=.mypy_cache/win32"),
        ("-c", "from importlinter.cli import lint_imports_command as main; main()", "--no-logo"),
    )
    return max(run_tool(["lint"], *check) for check in checks)


def run_tool(groups: Sequence[str], *arguments: str) -> int:
    """Run Python in the checkout, with all of cuwheel's dependencies and those of some development groups."""
    python = _python(("core", "lief", "ziglang", "py-rattler", "auditwheel", "delvewheel", "ghapi", *groups))
    try:
        return subprocess.call([python, *arguments], cwd=SCRIPTS.parent, env={**os.environ, "PYTHONPATH": str(SCRIPTS)})
    except KeyboardInterrupt:
        raise SystemExit(130) from None


def _python(groups: Sequence[str]) -> str:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a cancelled job leaves no half-made folder
    try:
        return str(environment(groups))
    except (SetupError, OSError) as error:
        print(f"cuwheel: error: its environment could not be set up: {error}", file=sys.stderr)
        raise SystemExit(3) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None


def cache_root() -> Path:
    """As cuwheel.cache.default_root, which cannot be imported before its dependencies are installed."""
    if chosen := os.environ.get("CUWHEEL_CACHE_DIR", "").strip():
        return Path(chosen).expanduser().absolute()
    user = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    return Path(os.environ.get("RUNNER_TOOL_CACHE") or user or Path.home() / ".cache", "cuwheel")


def environment(groups: Sequence[str]) -> Path:
    """The environment's Python, with these locks installed."""
    locks = {lock.stem: lock.read_text("utf-8") for lock in sorted(LOCKS.glob("*.txt"))}
    identity = repr((locks, sys.version, sys.base_prefix))
    root = cache_root() / "environments" / hashlib.sha256(identity.encode()).hexdigest()[:16]
    python = root / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    if not _is_whole(root):
        with _appearing(root) as fresh:
            venv.EnvBuilder(symlinks=sys.platform != "win32").create(fresh)
            scheme = "nt" if sys.platform == "win32" else "posix_prefix"
            site = Path(sysconfig.get_path("purelib", scheme, {"base": str(fresh)}))
            site.mkdir(parents=True, exist_ok=True)
            for name in locks:  # Python 3.15 complains of a folder that is listed and absent
                (fresh / "locks" / name).mkdir(parents=True)
            (site / "locks.pth").write_text(
                "".join(f"{os.path.relpath(fresh / 'locks' / name, site)}\n" for name in locks)
            )
    for group in groups:
        if not _is_whole(root / "locks" / group):
            print(f"[setup] installing {group}", file=sys.stderr, flush=True)
            _add(root / "locks" / group)
    return python


def _is_whole(folder: Path) -> bool:
    from cuwheel.storage import files, inventory

    return inventory.is_whole(files.long(folder), unrecorded=False)


def _add(folder: Path) -> None:
    """Install the lock that the folder is named after."""
    with _appearing(folder) as fresh:
        _install(LOCKS / f"{folder.name}.txt", fresh)


@contextlib.contextmanager
def _appearing(folder: Path) -> Iterator[Path]:
    """It takes the place of a damaged one."""
    from cuwheel.storage import files, inventory

    folder.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(dir=folder.parent, prefix=".partial-"))
    try:
        (scratch / "new").mkdir()  # a lock may have nothing for this system
        yield scratch / "new"
        inventory.record(files.long(scratch / "new"))
        with contextlib.suppress(OSError):
            folder.rmdir()  # if it only holds the place
        if folder.exists() and not _is_whole(folder):
            with contextlib.suppress(FileNotFoundError):
                files.rename(folder, scratch / "damaged")
        try:
            files.rename(scratch / "new", folder)
        except OSError:
            if not folder.exists():  # otherwise another job was faster
                raise
    finally:
        files.remove_tree(scratch)


def _install(lock: Path, folder: Path) -> None:
    """With pip, so that the user's index, proxy and certificate settings apply."""
    from cuwheel.storage import files

    flags = ["--quiet", "--require-hashes", "--no-deps", "--only-binary=:all:", "--disable-pip-version-check"]
    flags += ["--no-compile"] * (sys.platform == "win32")  # making a file is slow there, and few modules are used
    neutral = {"PIP_USER": "0", "PIP_REQUIRE_VIRTUALENV": "0", "PIP_CONSTRAINT": os.devnull}
    command = [sys.executable, *_pip(), "install", *flags, "--target", str(files.long(folder)), "-r", str(lock)]
    done = subprocess.run(
        command, env=os.environ | neutral, capture_output=True, errors="replace", check=False, text=True
    )
    if done.returncode:
        raise SetupError("pip failed:\n" + "\n".join(done.stderr.strip().splitlines()[-8:]))


def _pip() -> list[str]:
    if importlib.util.find_spec("pip"):
        return ["-m", "pip"]
    bundled = Path(
        sysconfig.get_config_var("WHEEL_PKG_DIR") or Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled")
    )
    for wheel in bundled.glob("pip-*.whl"):
        return ["-c", _START, str(wheel), "pip"]  # on Windows, a program that is named pip will not install pip
    raise SetupError(f"{sys.executable} has no pip; install it, on Debian or Ubuntu as the package python3-pip")


if __name__ == "__main__":
    sys.path.insert(0, str(SCRIPTS))
    try:
        _add(Path(sys.argv[1]))
    except (SetupError, OSError) as failure:
        sys.exit(str(failure))
