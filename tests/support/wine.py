"""Windows Python under Wine. The prefix and the interpreter are made once, in the cache.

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
from cuwheel.storage.cache import default_root, digest
from cuwheel.storage.files import locked
from cuwheel.wheel.target import Target
from tests.support import dlls
from tests.support.kit import ROOT, Ran, sh, uv_install

WINDOWS = "py3-none-win_amd64"
_PYTHON = "python 3.11.*"  # later ones abort in shutil.copy2, on a function that Wine 8 lacks
_OVERRIDES = "mscoree=;mshtml=;winedbg.exe=;winemenubuilder.exe="  # no dialogs, downloads or desktop files
# Programs written in Rust, uv and rattler among them, import this function of Windows 10, which came with Wine 8.13.
_PRNG = "ProcessPrng=advapi32.SystemFunction036"
_HOST_ONLY = ("LD_", "CUDA", "CONDA", "PYTHON", "PYTEST", "PIP_", "WINE", "XDG_", "VIRTUAL_ENV", "RUNNER_", "SSL_CERT_")
_HOST_ONLY += ("DISPLAY", "WAYLAND_DISPLAY", "UV_CACHE_DIR")
MODULES = """
import ctypes as _c
_found, _size, _name = (_c.c_void_p * 2048)(), _c.c_ulong(), _c.create_unicode_buffer(32768)
_c.windll.kernel32.K32EnumProcessModules(_c.c_void_p(-1), _found, _c.sizeof(_found), _c.byref(_size))
for _module in _found[: _size.value // 8]:
    _c.windll.kernel32.GetModuleFileNameW(_c.c_void_p(_module), _name, 32768)
    print(_name.value)
"""


def windows_path(path):
    """Wine shows the whole file system as the drive Z."""
    return "Z:" + os.path.abspath(path).replace("/", "\\")


@functools.cache
def _wine():
    """Debian's has no preloader, so a heap at a random address now and then takes a page that Windows programs need."""
    fixed = ["setarch", "--addr-no-randomize"]
    return [*fixed * (subprocess.run([*fixed, "true"], capture_output=True, check=False).returncode == 0), "wine"]


@dataclass(frozen=True)
class Wine:
    home: Path
    prefix: Path

    path = staticmethod(windows_path)

    @property
    def interpreter(self):
        return self.home / "python" / "python.exe"

    @property
    def cache(self):
        """cuwheel's cache on that side, the launcher's environment included."""
        return self.home / "the cache"

    @property
    def system32(self):
        return self.prefix / "drive_c" / "windows" / "system32"

    def host(self, text):
        """The file that a Windows path names. Letter case is left as it is."""
        path = PureWindowsPath(str(text).removeprefix("\\\\?\\"))
        parts = (self.prefix, "dosdevices", path.drive.lower(), *path.parts[1:]) if path.drive else path.parts
        return Path(*parts).resolve()

    def environment(self, **env):
        """PATH cannot be set from outside: WINEPATH is put before it. None removes a variable."""
        ours = {
            "WINEPREFIX": str(self.prefix),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": _OVERRIDES,
            "LC_ALL": "C.UTF-8",
        }
        ours |= {"CUWHEEL_CACHE_DIR": self.cache, **_index_settings()}
        if mirror := os.environ.get("CUWHEEL_MIRROR"):
            ours["CUWHEEL_MIRROR"] = mirror if "://" in mirror else Path(mirror)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_HOST_ONLY)}
        return {name: _text(value) for name, value in (inherited | ours | env).items() if value is not None}

    def start(self, *command, cwd=None, **env):
        """A running program, with three pipes of bytes. Under Wine, Python cannot write to an inherited file."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([*_wine(), *map(_text, command)], cwd=cwd, env=self.environment(**env), **pipes)

    def run(self, *command, cwd=None, timeout=300, **env):
        """Run a Windows program to its end. Its output is read as UTF-8, with plain line ends."""
        with self.start(*command, cwd=cwd, **env) as child:
            try:
                streams = child.communicate(timeout=timeout)
            finally:
                child.kill()
        texts = (data.decode("utf-8", "replace").replace("\r\n", "\n") for data in streams)
        return subprocess.CompletedProcess(command, child.returncode, *texts)

    def python(self, code, *sites, interpreter=None, **options):
        """As kit.python. Add MODULES to the code to have the path of each loaded module printed."""
        prologue = f"import sys; sys.path[:0] = {json.dumps(list(map(_text, sites)))}\n"
        flags = ("-I", "-X", "utf8", *(["-S"] if sites else []))
        return self.run(interpreter or self.interpreter, *flags, "-c", prologue + code, **options)

    def cuwheel(self, *arguments, interpreter=None, **options):
        """As the `cuwheel` fixture, through this checkout's launcher. `Ran.path` is this machine's."""
        arguments += () if "--format" in arguments else ("--format", "json")
        done = self.run(interpreter or self.interpreter, ROOT / "scripts" / "run.py", *arguments, **options)
        return Ran(done.returncode, done.stdout, done.stderr, self.host)

    def provide(self, *locks):
        """Put locks into the launcher's environment from this side. pip would take minutes over them under Wine."""
        code = "import launcher; print(launcher.environment([]))"
        folder = self.host(self.python(code, ROOT / "scripts").stdout.strip()).parent.parent / "locks"
        flags = ("--python-platform=x86_64-pc-windows-msvc", "--python-version=3.11", "--require-hashes", "--no-deps")
        with locked(self.home / "locks.lock"):
            for name in (name for name in locks if not inventory.is_whole(folder / name, unrecorded=False)):
                shutil.rmtree(folder / name, ignore_errors=True)
                uv_install(partial := folder / ".partial", *flags, "-r", ROOT / f"scripts/locks/{name}.txt")
                inventory.record(partial)
                partial.rename(folder / name)

    def venv(self, folder):
        """The interpreter of an empty virtual environment, whose packages go in `folder`/Lib/site-packages."""
        done = self.run(self.interpreter, "-m", "venv", "--without-pip", folder)
        assert done.returncode == 0, done.stderr
        return folder / "Scripts" / "python.exe"

    @contextlib.contextmanager
    def running(self):
        """Keep Wine's server and services up. They take over a second to start, and hold their starter's pipes."""
        with self.start("cmd") as keeper:
            assert keeper.stdout.read(1), keeper.stderr.read()
            yield self

    def private(self, folder):
        """A context with a prefix of its own in `folder`, for a test that adds to System32 or to Program Files."""
        shutil.copytree(self.home / "prefix", folder, symlinks=True, copy_function=_link_programs)
        return replace(self, prefix=folder).running()


def prepared():
    home = default_root() / "wine" / digest(sh("wine", "--version"), _PYTHON, _PRNG)[:8]
    made = Wine(home, home / "prefix")
    with locked(home.with_suffix(".lock")):
        if not (home / "whole").exists():
            shutil.rmtree(home, ignore_errors=True)
            home.mkdir()
            _make(made)
            (home / "whole").touch()
    return made


def _make(wine):
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen([*_wine(), "wineboot", "-i"], env=wine.environment(), **quiet) as boot:
        _install_python(wine.interpreter.parent)
    assert boot.returncode == 0
    for command in ([*_wine(), "winecfg", "-v", "win10"], ["wineserver", "-w"]):  # its end saves the registry
        subprocess.run(command, env=wine.environment(), check=True, timeout=120, **quiet)
    if not (library := wine.system32 / "bcryptprimitives.dll").exists():
        library.write_bytes(dlls.dll(library.name, defines=[_PRNG]))


def _install_python(folder):
    import asyncio

    import rattler

    channel = Channel(config.load({}).index_options, Target.chosen("win_amd64"))
    options = {"platform": rattler.Subdir("win-64"), "execute_link_scripts": False, "show_progress": False}
    asyncio.run(rattler.install(channel.solve([_PYTHON]), folder, channel.cache / "packages", **options))


def _index_settings():
    """How this machine reaches the registries, which the other side cannot read from pip's files here."""
    pip = pipconfig.read()
    found = {f"PIP_{key.upper().replace('-', '_')}": pip.get(key) for key in ("index-url", "proxy", "trusted-host")}
    if bundle := pip.get("cert") or os.environ.get("SSL_CERT_FILE"):
        found |= dict.fromkeys(("PIP_CERT", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"), Path(bundle))
    return found


def _link_programs(source, target):
    return (os.symlink if source.endswith((".dll", ".exe", ".drv", ".sys")) else shutil.copy2)(source, target)


def _text(value):
    return windows_path(value) if isinstance(value, Path) else str(value)
