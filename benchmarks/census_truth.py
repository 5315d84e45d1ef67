"""Install a published wheel with uv, and learn from the real loader what works. This is the census's "truth".

The machine is made to look like a user's: it has a driver, which is a stub, no CUDA of its own, and of the system's
libraries only those that manylinux promises and those that Python itself links.

The census, census.py, compares cuwheel's predictions with this. A `member` is a file's path in the wheel. NVRTC is
NVIDIA's library that compiles kernels at run time.

The probe, census_probe.py, does the imports and loads in the new environment, and writes its answer as JSON.
"""

import functools
import glob
import json
import os
import re
import subprocess
import sys
import sysconfig
import zipfile
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from census_probe import LOADER_ERROR
from census_readers import read_with
from uv import find_uv_bin

from cuwheel.catalog.libraries import driver_libraries
from cuwheel.wheel.listing import installed_path

PROBE = Path(__file__).with_name("census_probe.py")
PARTS_OF_GLIBC = re.compile(r"ld-linux|lib(c|m|mvec|dl|rt|pthread|util|anl|nss_\w+)\.so")
DRIVER_FUNCTION = re.compile(r"\bU ((?:cu[A-Z]|nvml[A-Z]|cuvid|NvEnc|NvOF)\w+)$", re.MULTILINE)  # in nm's output
# Code often looks these up with dlsym, so no list of imports shows them.
ALWAYS_IN_DRIVER = ("cuInit", "cuDriverGetVersion", "cuGetProcAddress", "cuGetProcAddress_v2", "nvmlInit_v2")
LACKED_BY_STUB = re.compile(r"/driver/lib\S+: undefined symbol")  # the stub's fault, and not the wheel's
CUDA_ERROR_NO_DEVICE = 100


@dataclass(frozen=True)
class Truth:
    """What the real loader did with one installed wheel. A binary goes by its path in the wheel."""

    import_errors: dict  # by module, for those that could not be imported
    at_import: list  # the binaries that the import loaded
    loaded: dict  # each binary that loads, with the libraries that its dlopen would find
    load_errors: dict  # by binary, for those that do not load
    plugins: list  # those of them that load once the wheel's other libraries are loaded
    nvrtc_fails: bool  # the import loads an NVRTC that cannot compile

    @property
    def loader_stops_import(self):
        """Return whether an import fails because of the loader."""
        return any(
            LOADER_ERROR.search(error) and not LACKED_BY_STUB.search(error) for error in self.import_errors.values()
        )

    @property
    def is_broken(self):
        """Return whether the loader stops the import or NVRTC, or loads none of the wheel's binaries."""
        for module, error in self.import_errors.items():
            if f"No module named '{module}." in error:  # a part of the package itself is absent, or not for this system
                return True
        return self.loader_stops_import or self.nvrtc_fails or bool(self.load_errors and not self.loaded)

    @property
    def missing_modules(self):
        """Return the top-level names of the modules for lack of which an import fails."""
        return set(re.findall(r"No module named '(\w+)'", " ".join(self.import_errors.values())))

    def list_losses(self, earlier):
        """Return what worked in an `earlier` truth, and does not in this one."""
        losses = [f"import {module}" for module in self.import_errors if module not in earlier.import_errors]
        for binary, openable in earlier.loaded.items():
            if binary in self.load_errors:
                losses.append(f"{binary}: {self.load_errors[binary]}")
            elif binary in self.loaded:
                losses += [f"{binary} cannot open {name}" for name in openable if name not in self.loaded[binary]]
        return losses


class RealEnvironment:
    """A virtual environment in `folder`, for trying the modules and the binaries of one wheel."""

    def __init__(self, folder, wheel, modules):
        self.folder = folder
        self.python = folder / "venv/bin/python"
        self.site_packages = Path(sysconfig.get_path("platlib", vars={"platbase": folder / "venv"}))
        self.members = list_binaries(wheel)
        self.dependency_files = []  # the names of dependencies' libraries to try as well
        self.left_out = set()  # the dependencies that have no wheel
        self.modules = modules or list_top_modules(wheel)
        subprocess.run([find_uv_bin(), "venv", "-q", "--python", sys._base_executable, folder / "venv"], check=True)

    def install(self, *arguments):
        """Run `uv pip install` for wheels alone. A dependency that has only an sdist is left out."""
        excludes = self.folder / "excludes.txt"
        excludes.write_text("\n".join(self.left_out))
        command = [find_uv_bin(), "pip", "install", "--only-binary=:all:", "--python", self.python]
        done = subprocess.run(
            [*command, "--excludes", excludes, *arguments], check=False, capture_output=True, text=True
        )
        if sdists := set(re.findall(r"Wheels are required for `([\w.-]+)`", done.stderr)) - self.left_out:
            self.left_out |= sdists
            self.install(*arguments)
        else:
            done.check_returncode()

    def try_everything(self, library_path=(), has_driver=True, more_modules=()):
        """Import the modules and load the binaries, with these folders on LD_LIBRARY_PATH. Return the `Truth`."""
        members = {os.path.realpath(self.site_packages / installed_path(member)): member for member in self.members}
        for name in self.dependency_files:
            members |= {os.path.realpath(path): name for path in self.site_packages.rglob(name)}
        modules = list(dict.fromkeys(map(self._module_that_users_import, self.modules)))
        modules += more_modules
        request = {"modules": modules, "binaries": list(filter(os.path.exists, members)), **find_what_to_hide()}
        (self.folder / "request.json").write_text(json.dumps(request))
        folders = [*library_path, self._write_driver()] if has_driver else library_path
        env = {"PATH": "/usr/bin:/bin", "HOME": self.folder, "LD_LIBRARY_PATH": ":".join(map(str, folders))}
        # With a network namespace too, no wheel's code can reach anything.
        command = ["unshare", "-rmn", self.python, "-I", PROBE, "request.json", "answer.json"]
        subprocess.run(command, env=env, cwd=self.folder, check=True, capture_output=True)

        answer = json.loads((self.folder / "answer.json").read_text())
        return Truth(
            import_errors={module: error for module, error in answer["import_errors"].items() if error},
            at_import=[members[path] for path in answer["at_import"]],
            loaded={members[path]: openable for path, openable in answer["loaded"].items()},
            load_errors={members[path]: error for path, error in answer["load_errors"].items()},
            plugins=[members[path] for path in answer["plugins"]],
            nvrtc_fails=answer["nvrtc_fails"],
        )

    def read_with(self, tool, member):
        """Return what a tool of binutils, given with its flags, prints of one of the wheel's binaries."""
        return read_with(tool, self.path_of(member)) if member else ""

    def path_of(self, member):
        """Return where one of the wheel's files is installed."""
        return self.site_packages / installed_path(member)

    def _module_that_users_import(self, module):
        """Return the package for a lone Python file that the wheel adds to another's package, or else `module`."""
        path = self.site_packages / f"{module.replace('.', '/')}.py"
        if "." in module and path.exists() and path.with_name("__init__.py").exists():
            return module.rpartition(".")[0]
        return module

    def _write_driver(self):
        """Write a driver that has every function that the installed libraries import, and finds no GPU."""
        libraries = list(self.site_packages.rglob("*.so*"))
        imports = subprocess.run(["nm", "-Du", *libraries], capture_output=True, text=True, check=False).stdout
        functions = {*DRIVER_FUNCTION.findall(imports), *ALWAYS_IN_DRIVER}
        folder = self.folder / "driver"
        folder.mkdir(exist_ok=True)
        source = "".join(f"int {name}(void) {{ return {CUDA_ERROR_NO_DEVICE}; }}\n" for name in functions)
        subprocess.run(["cc", "-c", "-fPIC", "-xc", "-", "-o", folder / "stub.o"], input=source, text=True, check=True)
        for name in driver_libraries():
            if ".so" in name:
                subprocess.run(["cc", "-shared", "stub.o", f"-Wl,-soname,{name}", "-o", name], cwd=folder, check=True)
        return folder


def list_binaries(wheel):
    """Return the members of a wheel that are libraries or programs for this machine."""
    binaries = []
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.namelist():
            with archive.open(member) as file:
                header = file.read(20)
            is_loadable = header[16:20] in (b"\2\0\x3e\0", b"\3\0\x3e\0")  # ET_EXEC or ET_DYN, for x86-64
            if header.startswith(b"\x7fELF") and is_loadable:
                binaries.append(member)
    return binaries


def list_top_modules(wheel):
    """Return the outermost packages and modules of a wheel, apart from tests, examples and private ones."""
    with zipfile.ZipFile(wheel) as archive:
        # A library may be named like an extension module, and be meant for LD_PRELOAD or ctypes.
        paths = [installed_path(member) for member in archive.namelist() if not is_plain_library(archive, member)]
    if any(path.endswith("/__init__.py") for path in paths):  # beside a package, a lone Python file is a script
        paths = [path for path in paths if "/" in path or not path.endswith(".py")]
    modules = set()
    for path in paths:
        if match := re.fullmatch(r"([\w/]+?)(/__init__)?(\.py|\.cpython[\w-]+\.so|\.abi3\.so)", path):
            modules.add(match[1].replace("/", "."))
    outermost = {module for module in modules if not any(module.startswith(f"{other}.") for other in modules)}
    return sorted(
        module for module in outermost if not re.search(r"(^|\.)(_|test|example|sample|bench|docs|setup)", module)
    )


def is_plain_library(archive, member):
    """Return whether a member is a shared library that lacks the function by which Python would import it."""
    return member.endswith(".so") and b"PyInit_" not in archive.read(member)


@functools.cache
def find_what_to_hide():
    """Return this machine's CUDA folders, and the system's libraries that neither manylinux nor Python brings.

    Those that are `only_for_python`, such as OpenSSL, cannot be hidden, although a user's machine may lack them.
    """
    policies = json.loads(resources.files("auditwheel.policy").joinpath("manylinux-policy.json").read_text())
    promised = {name for policy in policies for name in policy["lib_whitelist"]}
    known = dict(re.findall(r"\t(\S+) \(.*x86-64.*\) => (.*)", subprocess.check_output(["ldconfig", "-p"], text=True)))
    always_present = glob.glob(f"{sysconfig.get_config_var('DESTSHARED')}/*.so")  # Python's own extension modules
    always_present += [path for name, path in known.items() if name in promised or PARTS_OF_GLIBC.match(name)]
    ldd_output = subprocess.check_output(["ldd", sys._base_executable, *always_present], text=True)
    linked = re.findall(r"=> (/\S+)", ldd_output)
    kept = set(map(os.path.realpath, [*always_present, *linked]))
    return {
        "only_for_python": sorted(name for name, path in known.items() if path in linked and name not in promised),
        "folders": sorted(set(map(os.path.realpath, glob.glob("/usr/local/cuda*")))),
        "libraries": sorted(set(map(os.path.realpath, known.values())) - kept),
    }
