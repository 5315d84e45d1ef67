"""Run Windows Python, and cuwheel on it, under Wine.

A *prefix* is Wine's folder for one Windows installation: its drive C and its registry. The prefix and the interpreter
are made once, in cuwheel's cache. The *host* is the Linux machine that runs Wine. The *launcher* is
scripts/run.py, which installs cuwheel's dependencies from the pinned requirements in scripts/locks.

Arguments and variables that are `Path` objects are given to the program as Windows paths; strings go as they are.
"""

import contextlib
import functools
import json
import os
import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from cuwheel import config
from cuwheel.remote import pipconfig
from cuwheel.remote.conda import Channel
from cuwheel.storage import inventory
from cuwheel.storage.cache import default_cache_folder, make_cache_key
from cuwheel.storage.locks import hold_lock
from cuwheel.wheel.target import Target
from tests.support import dlls
from tests.support.kit import REPO_ROOT, Ran, run_checked, uv_install

WINDOWS = "py3-none-win_amd64"  # a wheel's tag
# Append this to the code that `Wine.python` runs. It prints the path of each loaded DLL and program, one per line.
# The handle -1 stands for the current process, and a handle has 8 bytes.
PRINT_LOADED_DLLS = """
import ctypes as _ctypes
_kernel32 = _ctypes.windll.kernel32
_handles = (_ctypes.c_void_p * 2048)()
_size = _ctypes.c_ulong()
_name = _ctypes.create_unicode_buffer(32768)
_kernel32.K32EnumProcessModules(_ctypes.c_void_p(-1), _handles, _ctypes.sizeof(_handles), _ctypes.byref(_size))
for _handle in _handles[: _size.value // 8]:
    _kernel32.GetModuleFileNameW(_ctypes.c_void_p(_handle), _name, 32768)
    print(_name.value)
"""

_PYTHON_SPEC = "python 3.11.*"  # later versions abort in shutil.copy2, on a function that Wine 8 lacks
_DLL_OVERRIDES = "mscoree=;mshtml=;winedbg.exe=;winemenubuilder.exe="  # no dialogs, downloads or desktop files
# Programs written in Rust, uv and rattler among them, import this function of Windows 10, which came with Wine 8.13.
_PRNG_FORWARDER = "ProcessPrng=advapi32.SystemFunction036"
# Prefixes of the host's variables that a Windows program must not inherit.
_HOST_ONLY = (
    "LD_",
    "CUDA",
    "CONDA",
    "PYTHON",
    "PYTEST",
    "PIP_",
    "WINE",
    "XDG_",
    "VIRTUAL_ENV",
    "RUNNER_",
    "SSL_CERT_",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "UV_CACHE_DIR",
)
_STREAMS = ("stdin", "stdout", "stderr")


def windows_path(path):
    """Return the Windows path of a file of the host. Wine shows the whole file system as the drive Z."""
    return "Z:" + os.path.abspath(path).replace("/", "\\")


@functools.cache
def _wine_command():
    """Return the command that starts Wine, with address randomisation turned off where the system allows that.

    Debian's Wine has no preloader, so a heap at a random address now and then takes a page that Windows programs need.
    """
    fixed_addresses = ["setarch", "--addr-no-randomize"]
    if subprocess.run([*fixed_addresses, "true"], capture_output=True, check=False).returncode == 0:
        return [*fixed_addresses, "wine"]
    return ["wine"]


@dataclass(frozen=True)
class Wine:
    """A prefix, and the Windows Python that runs in it."""

    home: Path  # the folder of the interpreter, of cuwheel's cache, and of the prefix that tests share
    prefix: Path

    path = staticmethod(windows_path)

    @property
    def interpreter(self):
        """The host's path of python.exe."""
        return self.home / "python" / "python.exe"

    @property
    def cache(self):
        """The cache of cuwheel under Wine, the launcher's environment included."""
        return self.home / "the cache"

    @property
    def system32(self):
        """The host's path of the prefix's System32."""
        return self.prefix / "drive_c" / "windows" / "system32"

    def host(self, text):
        """Return the host's path of the file that a Windows path names. Letter case is left as it is."""
        path = PureWindowsPath(str(text).removeprefix("\\\\?\\"))
        if not path.drive:
            return Path(*path.parts).resolve()
        drive = self.prefix / "dosdevices" / path.drive.lower()
        return drive.joinpath(*path.parts[1:]).resolve()

    def environment(self, **env):
        """Return the variables to start Wine with. Keywords add to them, and None removes one.

        PATH cannot be set from outside: Wine puts WINEPATH before it.
        """
        variables = {name: value for name, value in os.environ.items() if not name.startswith(_HOST_ONLY)}
        variables |= {
            "WINEPREFIX": str(self.prefix),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": _DLL_OVERRIDES,
            "LC_ALL": "C.UTF-8",
            "CUWHEEL_CACHE_DIR": self.cache,
        }
        variables |= _index_variables()
        mirror = os.environ.get("CUWHEEL_MIRROR")
        if mirror and "://" not in mirror:
            variables["CUWHEEL_MIRROR"] = Path(mirror)
        variables |= env
        return {name: _to_argument(value) for name, value in variables.items() if value is not None}

    def start(self, *command, cwd=None, **env):
        """Start a Windows program, and return the `Popen`.

        All three streams are pipes of bytes, because under Wine Python cannot write to an inherited file.
        """
        arguments = [_to_argument(word) for word in command]
        pipes = dict.fromkeys(_STREAMS, subprocess.PIPE)
        return subprocess.Popen([*_wine_command(), *arguments], cwd=cwd, env=self.environment(**env), **pipes)

    def run(self, *command, cwd=None, timeout=300, **env):
        """Run a Windows program, and return the `CompletedProcess`, its output read as UTF-8 with plain line ends."""
        with self.start(*command, cwd=cwd, **env) as child:
            try:
                stdout, stderr = child.communicate(timeout=timeout)
            finally:
                child.kill()
        return subprocess.CompletedProcess(command, child.returncode, _decode(stdout), _decode(stderr))

    def python(self, code, *sites, interpreter=None, **options):
        """Run code in a fresh Python. Given `sites`, it imports only from those folders and the standard library."""
        folders = [_to_argument(site) for site in sites]
        prologue = f"import sys; sys.path[:0] = {json.dumps(folders)}\n"
        flags = ["-I", "-X", "utf8"]
        if sites:
            flags.append("-S")
        return self.run(interpreter or self.interpreter, *flags, "-c", prologue + code, **options)

    def cuwheel(self, *arguments, interpreter=None, **options):
        """Run this checkout's launcher, with JSON unless a format is given. Return a `Ran`, with host paths."""
        if "--format" not in arguments:
            arguments += ("--format", "json")
        done = self.run(interpreter or self.interpreter, REPO_ROOT / "scripts" / "run.py", *arguments, **options)
        return Ran(done.returncode, done.stdout, done.stderr, self.host)

    def provide(self, *locks):
        """Install the named files of scripts/locks for the launcher, with the host's uv. pip in Wine takes minutes."""
        printed = self.python("import launcher; print(launcher.ensure_environment([]))", REPO_ROOT / "scripts").stdout
        launchers_python = self.host(printed.strip())
        folder = launchers_python.parent.parent / "locks"
        flags = ("--python-platform=x86_64-pc-windows-msvc", "--python-version=3.11", "--require-hashes", "--no-deps")
        with hold_lock(self.home / "locks.lock"):
            for name in locks:
                # An inventory lists a folder's files and their sizes. A folder without one is installed again.
                if inventory.is_intact(folder / name, unrecorded=False):
                    continue
                shutil.rmtree(folder / name, ignore_errors=True)
                partial = uv_install(folder / ".partial", *flags, "-r", REPO_ROOT / f"scripts/locks/{name}.txt")
                inventory.record(partial)
                partial.rename(folder / name)

    def venv(self, folder):
        """Make an empty virtual environment, and return its interpreter. Packages go in `folder`/Lib/site-packages."""
        done = self.run(self.interpreter, "-m", "venv", "--without-pip", folder)
        assert done.returncode == 0, done.stderr
        return folder / "Scripts" / "python.exe"

    @contextlib.contextmanager
    def running(self):
        """Keep Wine's server and services up, by means of an idle command prompt.

        They take over a second to start, and they keep open the pipes of whichever program starts them.
        """
        with self.start("cmd") as idle_prompt:
            assert idle_prompt.stdout.read(1), idle_prompt.stderr.read()
            yield self

    def private(self, folder):
        """Copy the prefix to `folder`, and return `running()` for it: for tests that add to System32 and the like."""
        shutil.copytree(self.home / "prefix", folder, symlinks=True, copy_function=_link_or_copy)
        return replace(self, prefix=folder).running()


def prepare_wine():
    """Return the `Wine` that tests share, after making it if the cache lacks it."""
    key = make_cache_key(run_checked("wine", "--version"), _PYTHON_SPEC, _PRNG_FORWARDER)[:8]
    home = default_cache_folder() / "wine" / key
    wine = Wine(home, home / "prefix")
    finished_marker = home / "whole"
    with hold_lock(home.with_suffix(".lock")):
        if not finished_marker.exists():
            shutil.rmtree(home, ignore_errors=True)
            home.mkdir()
            _make_prefix_and_python(wine)
            finished_marker.touch()
    return wine


def _make_prefix_and_python(wine):
    options = {"env": wine.environment(), **dict.fromkeys(_STREAMS, subprocess.DEVNULL)}
    with subprocess.Popen([*_wine_command(), "wineboot", "-i"], **options) as boot:
        _install_python(wine.interpreter.parent)
    assert boot.returncode == 0
    subprocess.run([*_wine_command(), "winecfg", "-v", "win10"], check=True, timeout=120, **options)
    subprocess.run(["wineserver", "-w"], check=True, timeout=120, **options)  # the server saves the registry as it ends

    prng_dll = wine.system32 / "bcryptprimitives.dll"
    if not prng_dll.exists():
        prng_dll.write_bytes(dlls.compile_dll(prng_dll.name, defines=[_PRNG_FORWARDER]))


def _install_python(folder):
    """Install conda-forge's Python for Windows into a folder."""
    import asyncio

    import rattler

    channel = Channel(config.load({}).package_source_options, Target.from_options("win_amd64"))
    records = channel.solve([_PYTHON_SPEC])
    options = {"platform": rattler.Subdir("win-64"), "execute_link_scripts": False, "show_progress": False}
    asyncio.run(rattler.install(records, folder, channel.cache / "packages", **options))


def _index_variables():
    """Return the host's pip settings as variables, because a program under Wine does not read the host's pip.conf."""
    pip = pipconfig.read()
    variables = {
        "PIP_INDEX_URL": pip.get("index-url"),
        "PIP_PROXY": pip.get("proxy"),
        "PIP_TRUSTED_HOST": pip.get("trusted-host"),
    }
    certificates = pip.get("cert") or os.environ.get("SSL_CERT_FILE")
    if certificates:
        for name in ("PIP_CERT", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
            variables[name] = Path(certificates)
    return variables


def _link_or_copy(source, target):
    """Link a program, as programs are large and no test changes them. Copy any other file."""
    if source.endswith((".dll", ".exe", ".drv", ".sys")):
        os.symlink(source, target)
    else:
        shutil.copy2(source, target)


def _to_argument(value):
    if isinstance(value, Path):
        return windows_path(value)
    return str(value)


def _decode(output):
    return output.decode("utf-8", "replace").replace("\r\n", "\n")
