"""Build small libraries and wheels for real, install them, and import them with the real loader."""

import base64
import functools
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from cuwheel.storage.cache import default_root

ROOT = Path(__file__).resolve().parents[2]
DRIVER = {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")}  # containers mount the driver there
LINUX = "py3-none-linux_x86_64"
EXTENSION = "_core.abi3.so"
_MODULE = """
extern void *PyModule_Create2(void *, int);
static struct {{ long head[5]; const char *name, *doc; long size; void *rest[5]; }} module = {{{{1}}, "{0}", 0, -1}};
void *PyInit_{0}(void) {{ return PyModule_Create2(&module, 3); }}
"""


@dataclass
class Ran:
    code: int
    out: str
    err: str
    locate: Callable = Path

    @functools.cached_property
    def json(self):
        return json.loads(self.out)

    @property
    def wheel(self):
        return self.json["wheels"][0]

    @property
    def path(self):
        return self.locate(self.wheel["path"])

    def findings(self, rule):
        return [finding for finding in self.wheel["findings"] if finding["rule"] == rule]

    @property
    def found(self):
        """Errors and warnings, as `error[rule]`."""
        return sorted({f"{f['severity']}[{f['rule']}]" for f in self.wheel["findings"] if f["severity"] != "note"})

    def step(self, name):
        return next(step for step in self.json["steps"] if step["name"] == name)


def sh(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


@functools.cache
def library(
    soname="",
    *,
    defines=(),
    calls=(),
    links=(),
    rpath=None,
    runpath=None,
    version=None,
    module=None,
    code="",
    flags=(),
    compiler=("gcc",),
):
    """A shared library's bytes. Each function in `defines` returns 1 more than the sum of all it `calls`.

    `links` holds other libraries' bytes. With `version`, every export has that symbol version.
    """
    body = "".join(f" + {name}()" for name in calls)
    source = "".join(f"int {name}(void);\n" for name in calls)
    source += "".join(f"int {name}(void) {{ return 1{body}; }}\n" for name in defines or ("entry",))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "source.c").write_text(source + (_MODULE.format(module) if module else "") + code)
        command = [*compiler, "-shared", "-fPIC", "source.c", "-o", "out.so", "-Wl,--no-as-needed", *flags]
        for number, content in enumerate(links):
            Path(folder, f"link{number}.so").write_bytes(content)
            command.append(f"link{number}.so")
        if soname:
            command.append(f"-Wl,-soname,{soname}")
        if version:
            Path(folder, "versions").write_text(f"{version} {{ global: *; }};")
            command.append("-Wl,--version-script=versions")
        if rpath is not None or runpath is not None:
            command += [
                "-Wl,--enable-new-dtags" if rpath is None else "-Wl,--disable-new-dtags",
                f"-Wl,-rpath,{rpath or runpath}",
            ]
        sh(*command, cwd=folder)
        return Path(folder, "out.so").read_bytes()


def nvidia(soname, *defines, **options):
    """Like one of NVIDIA's: the symbol version is the SONAME, for a whole major."""
    return library(soname, defines=defines, version=soname, **options)


def extension(*calls, links=(), **options):
    return library(calls=calls, links=tuple(links), module="_core", **options)


def wheel(folder, name, version="1.0", files=None, requires=(), tag=LINUX, extras=(), method=zipfile.ZIP_DEFLATED):
    stem = f"{name.replace('-', '_')}-{version}"
    headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    headers += [f"Requires-Dist: {line}" for line in requires] + [f"Provides-Extra: {extra}" for extra in extras]
    members = {
        **(files or {}),
        f"{stem}.dist-info/METADATA": "\n".join([*headers, "Description-Content-Type: text/plain", "", "A fixture.\n"]),
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    members = {path: data.encode() if isinstance(data, str) else data for path, data in members.items()}
    record = "".join(f'"{path}",{record_hash(data)},{len(data)}\n' for path, data in members.items())
    members[f"{stem}.dist-info/RECORD"] = f"{record}{stem}.dist-info/RECORD,,\n".encode()
    Path(folder).mkdir(parents=True, exist_ok=True)
    path = Path(folder, f"{stem}-{tag}.whl")
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in members.items():
            info = zipfile.ZipInfo(member, (2024, 5, 6, 7, 8, 10))
            info.external_attr = (0o100755 if data.startswith(b"\x7fELF") else 0o100644) << 16
            archive.writestr(info, data, method)
    return path


def package(folder, binary, requires=(), init="from . import _core\n", files=None, name="demo", **options):
    """A wheel whose import loads one extension module."""
    members = {"demo/__init__.py": init, f"demo/{EXTENSION}": binary, **(files or {})}
    return wheel(folder, name, files=members, requires=requires, **options)


def record_hash(data):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def member(path, name):
    with zipfile.ZipFile(path) as archive:
        return archive.read(name)


def unpack(site, *wheels):
    for path in wheels:
        with zipfile.ZipFile(path) as archive:
            archive.extractall(site)
    return site


def uv_install(site, *requirements):
    """Install from the index into a folder, through the cache that cuwheel's own uv uses."""
    flags = ("--python", sys.executable, "--cache-dir", default_root() / "uv", "--target", site)
    sh(find_uv_bin(), "pip", "install", *flags, *requirements)
    return site


def python(code, *sites, interpreter=sys.executable, **env):
    """Run code in a fresh Python that sees only these folders, and no LD_LIBRARY_PATH unless one is given."""
    clean = {key: value for key, value in os.environ.items() if not key.startswith(("LD_", "CUDA", "CONDA", "PYTHON"))}
    prologue = f"import sys; sys.path[:0] = {list(map(str, sites))!r}\n"
    command = [str(interpreter), "-I", "-B", *(["-S"] if sites else []), "-c", prologue + code]
    return subprocess.run(
        command,
        env=clean | {k: str(v) for k, v in env.items()},
        capture_output=True,
        text=True,
        check=False,
        timeout=300,
    )


MAPS = (
    "\nprint(*sorted({line.split(None, 5)[-1].strip() for line in open('/proc/self/maps') if '.so' in"
    " line}), sep='\\n')"
)


def import_error(tmp_path, *wheels, code="import demo", **env):
    """What the real loader says when these wheels are installed together. Empty if all is well."""
    done = python(code, unpack(tempfile.mkdtemp(dir=tmp_path), *wheels), **env)
    return done.stderr.strip().splitlines()[-1] if done.returncode else ""


def dynamic(path):
    """DT_NEEDED, DT_RPATH and DT_RUNPATH as binutils reads them."""
    found = {"NEEDED": [], "RPATH": [], "RUNPATH": []}
    for line in sh("readelf", "-dW", path).splitlines():
        for tag, values in found.items():
            if f"({tag})" in line:
                values.append(line.partition("[")[2].rpartition("]")[0])
    return found
