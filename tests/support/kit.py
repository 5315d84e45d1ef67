"""The helpers that most tests use: compile small libraries, pack them in wheels, and import them with the real loader.

A library or an extension module is passed around as its bytes, and a wheel as its path.
"""

import base64
import functools
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from cuwheel.storage.cache import default_cache_folder

REPO_ROOT = Path(__file__).resolve().parents[2]
# The variables with which a child process finds the real driver. Containers mount the driver on LD_LIBRARY_PATH.
ENV_TO_FIND_DRIVER = {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")}
LINUX_WHEEL_TAG = "py3-none-linux_x86_64"  # a wheel's tag, unless a test gives another
EXTENSION_FILE = "_core.abi3.so"  # the file name of the extension module in a wheel from `write_demo_wheel`
# Append this to the code that `run_python` runs. It prints the path of each loaded shared library, one per line.
PRINT_LOADED_LIBRARIES = """
print(*sorted({line.split(None, 5)[-1].strip() for line in open('/proc/self/maps') if '.so' in line}), sep='\\n')"""

# The init function of an empty extension module, written so that it needs no Python.h. The struct has the layout of
# PyModuleDef, and 3 is the version of the stable ABI.
_MODULE_SOURCE = """
extern void *PyModule_Create2(void *, int);
static struct {{ long head[5]; const char *name, *doc; long size; void *rest[5]; }} module = {{{{1}}, "{0}", 0, -1}};
void *PyInit_{0}(void) {{ return PyModule_Create2(&module, 3); }}
"""
_MEMBER_TIME = (2024, 5, 6, 7, 8, 10)
_EXECUTABLE_MODE = 0o100755
_PLAIN_MODE = 0o100644
# Prefixes of the variables that steer the loader, a search for CUDA, or Python.
_HIDDEN_FROM_PYTHON = ("LD_", "CUDA", "CONDA", "PYTHON")


@dataclass
class Ran:
    """One finished run of cuwheel: its exit code, its output, and short cuts into its JSON report.

    A *finding* is a fault or a risk that cuwheel found in a wheel, and its *rule* names its kind. A *step* is one stage
    of a command, such as `build` or `check`.
    """

    code: int
    out: str
    err: str
    locate: Callable = Path  # turns a path in the report into a local path; under Wine the report has Windows paths

    @functools.cached_property
    def json(self):
        """The report."""
        return json.loads(self.out)

    @property
    def wheel(self):
        """The report's entry for the first wheel."""
        return self.json["wheels"][0]

    @property
    def path(self):
        """The first wheel's file."""
        return self.locate(self.wheel["path"])

    @property
    def found(self):
        """The first wheel's errors and warnings, each once, sorted, and written as `error[rule]`."""
        serious = [finding for finding in self.wheel["findings"] if finding["severity"] != "note"]
        return sorted({f"{finding['severity']}[{finding['rule']}]" for finding in serious})

    def findings(self, rule):
        """Return the first wheel's findings under one rule."""
        return [finding for finding in self.wheel["findings"] if finding["rule"] == rule]

    def step(self, name):
        """Return the report's first step with this name."""
        return next(step for step in self.json["steps"] if step["name"] == name)


def run_captured(*command, **options):
    """Run a program to its end, whatever its exit code, and return the `CompletedProcess` with its output as text."""
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)


def run_checked(*command, **options):
    """Run a program, assert that it succeeds, and return its standard output. No shell is involved."""
    done = run_captured(*command, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


@functools.cache
def compile_library(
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
    """Compile a shared library, and return its bytes. Results are cached, so give tuples and not lists.

    defines: the functions that it exports, or just `entry`. Each returns 1 more than the sum of all `calls`.
    calls: the functions that it imports.
    links: the bytes of the libraries that it needs.
    rpath, runpath: its DT_RPATH, or its DT_RUNPATH.
    version: the symbol version of every export.
    module: the name under which Python can import it as an extension module.
    code, flags: more C source, and more arguments for the compiler.
    """
    source = _function_source(defines or ("entry",), calls)
    if module:
        source += _MODULE_SOURCE.format(module)

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "source.c").write_text(source + code)
        command = [*compiler, "-shared", "-fPIC", "source.c", "-o", "out.so", "-Wl,--no-as-needed", *flags]
        for number, content in enumerate(links):
            Path(folder, f"link{number}.so").write_bytes(content)
            command.append(f"link{number}.so")
        if soname:
            command.append(f"-Wl,-soname,{soname}")
        if version:
            Path(folder, "versions").write_text(f"{version} {{ global: *; }};")
            command.append("-Wl,--version-script=versions")
        if rpath is not None:
            command += ["-Wl,--disable-new-dtags", f"-Wl,-rpath,{rpath}"]
        elif runpath is not None:
            command += ["-Wl,--enable-new-dtags", f"-Wl,-rpath,{runpath}"]
        run_checked(*command, cwd=folder)
        return Path(folder, "out.so").read_bytes()


def _function_source(defines, calls):
    """Return C source in which each function in `defines` returns 1 more than the sum of all `calls`."""
    declarations = [f"int {name}(void);\n" for name in calls]
    addends = "".join(f" + {name}()" for name in calls)
    definitions = [f"int {name}(void) {{ return 1{addends}; }}\n" for name in defines]
    return "".join(declarations + definitions)


def library_versioned_by_soname(soname, *defines, **options):
    """Return a library that exports `defines` with its SONAME as their symbol version, as NVIDIA's libraries do."""
    return compile_library(soname, defines=defines, version=soname, **options)


def compile_extension(*calls, links=(), **options):
    """Return a shared library that is the extension module `_core`, and imports these functions."""
    return compile_library(calls=calls, links=tuple(links), module="_core", **options)


def write_fake_driver(folder):
    """Compile fake_driver.c into a folder, as both the CUDA driver and NVML, the driver's management library."""
    source = (REPO_ROOT / "tests/support/fake_driver.c").read_text()
    for soname in ("libcuda.so.1", "libnvidia-ml.so.1"):
        (folder / soname).write_bytes(compile_library(soname, code=source))


def write_wheel(
    folder,
    name,
    version="1.0",
    files=None,
    requires=(),
    tag=LINUX_WHEEL_TAG,
    extras=(),
    method=zipfile.ZIP_DEFLATED,
    pure=False,
):
    """Write a valid wheel into a folder, and return its path. `files` maps each member's path to its text or bytes."""
    stem = f"{name.replace('-', '_')}-{version}"
    dist_info = f"{stem}.dist-info"
    members = dict(files or {})
    members[f"{dist_info}/METADATA"] = _metadata_text(name, version, requires, extras)
    is_pure = str(pure).lower()
    members[f"{dist_info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: {is_pure}\nTag: {tag}\n"
    members = {path: _as_bytes(content) for path, content in members.items()}
    record = "".join(f'"{path}",{record_hash(data)},{len(data)}\n' for path, data in members.items())
    members[f"{dist_info}/RECORD"] = f"{record}{dist_info}/RECORD,,\n".encode()

    Path(folder).mkdir(parents=True, exist_ok=True)
    wheel_path = Path(folder, f"{stem}-{tag}.whl")
    with zipfile.ZipFile(wheel_path, "w") as archive:
        for path, data in members.items():
            info = zipfile.ZipInfo(path, _MEMBER_TIME)
            mode = _EXECUTABLE_MODE if data.startswith(b"\x7fELF") else _PLAIN_MODE
            info.external_attr = mode << 16  # a zip keeps the Unix mode in the upper 16 bits
            archive.writestr(info, data, method)
    return wheel_path


def _metadata_text(name, version, requires, extras):
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Dist: {requirement}" for requirement in requires]
    lines += [f"Provides-Extra: {extra}" for extra in extras]
    lines += ["Description-Content-Type: text/plain", "", "A fixture.\n"]
    return "\n".join(lines)


def _as_bytes(content):
    if isinstance(content, str):
        return content.encode()
    return content


def write_demo_wheel(folder, binary, requires=(), init="from . import _core\n", files=None, name="demo", **options):
    """Write a wheel in which `import demo` loads `binary` as the extension module `demo._core`. Return its path."""
    members = {"demo/__init__.py": init, f"demo/{EXTENSION_FILE}": binary, **(files or {})}
    return write_wheel(folder, name, files=members, requires=requires, **options)


def record_hash(data):
    """Return the hash of a member as RECORD writes it."""
    digest = hashlib.sha256(data).digest()
    return "sha256=" + base64.urlsafe_b64encode(digest).decode().rstrip("=")


def read_member(path, name):
    """Return the bytes of one member of a wheel."""
    with zipfile.ZipFile(path) as archive:
        return archive.read(name)


def unzip_wheels(site, *wheels):
    """Unzip wheels into one folder, which is enough to install the tests' wheels. Return the folder."""
    for path in wheels:
        with zipfile.ZipFile(path) as archive:
            archive.extractall(site)
    return site


def uv_install(site, *requirements):
    """Install from the index into a folder, through the cache that cuwheel's own uv uses. Return the folder."""
    flags = ("--python", sys.executable, "--cache-dir", default_cache_folder() / "uv", "--target", site)
    run_checked(find_uv_bin(), "pip", "install", *flags, *requirements)
    return site


def run_python(code, *sites, interpreter=sys.executable, **env):
    """Run code in a fresh Python, and return the `CompletedProcess`.

    Given `sites`, it imports only from those folders and the standard library. Other keywords set variables, and it
    has no LD_LIBRARY_PATH unless one is given.
    """
    variables = {name: value for name, value in os.environ.items() if not name.startswith(_HIDDEN_FROM_PYTHON)}
    variables |= {name: str(value) for name, value in env.items()}
    flags = ["-I", "-B"]
    if sites:
        flags.append("-S")
    prologue = f"import sys; sys.path[:0] = {list(map(str, sites))!r}\n"
    return run_captured(interpreter, *flags, "-c", prologue + code, env=variables, timeout=300)


def install_and_get_error(tmp_path, *wheels, code="import demo", **env):
    """Install wheels together and run `code`. Return the last line of the traceback, or "" if all is well."""
    site = unzip_wheels(tempfile.mkdtemp(dir=tmp_path), *wheels)
    done = run_python(code, site, **env)
    if done.returncode == 0:
        return ""
    return done.stderr.strip().splitlines()[-1]


def read_dynamic_entries(path):
    """Return an ELF file's dynamic entries as binutils reads them: a list under each of NEEDED, RPATH and RUNPATH."""
    entries = {"NEEDED": [], "RPATH": [], "RUNPATH": []}
    for line in run_checked("readelf", "-dW", path).splitlines():
        for tag, values in entries.items():
            if f"({tag})" in line:
                in_brackets = line.partition("[")[2].rpartition("]")[0]
                values.append(in_brackets)
    return entries


def read_requires_dist(path):
    """Return the requirements in a wheel's metadata."""
    name, version = Path(path).name.split("-")[:2]
    metadata = read_member(path, f"{name}-{version}.dist-info/METADATA").decode()
    return [line.partition(" ")[2] for line in metadata.splitlines() if line.startswith("Requires-Dist")]


def write_script(path, text):
    """Write an executable file, and the folders above it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def clone_tree(source, destination):
    """Copy a large folder cheaply, with hard links if both are on one file system. Return the copy."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    on_one_device = source.stat().st_dev == destination.parent.stat().st_dev
    copy_file = os.link if on_one_device else shutil.copy2
    return shutil.copytree(source, destination, symlinks=True, copy_function=copy_file)
