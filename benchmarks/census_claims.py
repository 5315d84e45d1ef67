"""Confirm the errors that `cuwheel check` reports, each by making it happen or by asking another reader.

An error is a failure that a user can meet. One that cannot be confirmed here counts as false, and so does one of a rule
that this file does not know. A `Truth` is what the real loader did in a `RealEnvironment`. A `finding` is one error of
the JSON report, and its `rule` is the kind of fault. NVRTC is NVIDIA's library that compiles kernels at run time.

A truth's `at_import` are the binaries that the import loaded. If it loaded any and worked, the wheel can do without the
others. Its `plugins` are libraries that load only after the wheel's other libraries, as a host program would load them,
so they do not count as failing. A finding's `binary` is the wheel's file, and its `library` the one that this needs.
"""

import os
import re
import subprocess
from dataclasses import dataclass

import census_readers
from census_probe import LOADER_ERROR
from census_truth import RealEnvironment, Truth, find_what_to_hide
from uv import find_uv_bin

from cuwheel.catalog import libraries, releases
from cuwheel.wheel.listing import installed_path

# How a message names the old release, or the extra, that it takes for the failure to happen.
OLD_RELEASE = re.compile(r"With (?P<name>[\w.-]+) (?P<version>\d\S*?),? (which the requirements|on LD_LIBRARY_PATH)")
OF_AN_EXTRA = re.compile(r"\[(?P<extra>[\w-]+)\] ")
# The rules that a failed load confirms, and those that a failed import does. Any other has a method `_confirm_RULE`,
# or a function in census_readers.py.
LOAD_RULES = ("missing-library", "unreachable-library", "missing-symbol", "mixed-cuda-majors", "shadowable-library")
IMPORT_RULES = ("not-a-library", "static-tls", "unversioned-name")
# What the loader says of a damaged file. The probe says "it crashed" where the loader aborts.
DAMAGE = re.compile(r"ELF |phentsize|file too short|cannot read file|failed to map|it crashed")
PYTHONS = [f"3.{minor}" for minor in range(9, 16)]


def find_blamed_dependency_file(finding):
    """Return the name of the dependency's library that an error says does not load, or None."""
    named = re.search(r"(\S+) does not load", finding["message"])
    if named is None or finding["binary"] is not None or finding["severity"] != "error":
        return None
    return named[1]


@dataclass
class Claims:
    """The errors of one wheel's report, with what is needed to try them."""

    environment: RealEnvironment
    requirements: list  # what is installed: the wheel, and what its users install beside it
    truth: Truth  # with the newest versions

    def __post_init__(self):
        self._truths = {}  # a cache, by what was installed besides the requirements

    def is_true(self, finding):
        """Return whether an error really happens."""
        message = finding["message"]
        if old := OLD_RELEASE.search(message):
            return self._fails_with_old_release(finding, old)
        # A library that Python itself links cannot be hidden from the loader, so ask readelf.
        if finding["rule"] == "missing-library" and finding["library"] in find_what_to_hide()["only_for_python"]:
            is_linked = f"[{finding['library']}]" in self.environment.read_with("readelf -dW", finding["binary"])
            return is_linked and (finding["binary"] in self.truth.at_import or not self.truth.at_import)
        if named := re.match(r"The wheel's name says CUDA (\d+)", message):  # its users' drivers are too old for more
            linked = census_readers.find_linked_cuda_major(self.environment.path_of(finding["binary"]))
            if linked >= int(named[1]):
                return linked > int(named[1])
        if finding["rule"] in LOAD_RULES:
            truth = self._truth_for(finding)
            is_optional = truth.at_import and not truth.import_errors  # the package works without that binary
            return self._fails(finding, truth) and not is_optional
        if finding["rule"] in IMPORT_RULES and self._import_or_binary_fails(finding):
            return True
        if reader := census_readers.CONFIRMERS.get(finding["rule"]):
            return reader(finding, self.environment.path_of(finding["binary"]))
        confirm = getattr(self, f"_confirm_{finding['rule'].replace('-', '_')}", None)
        return confirm is not None and confirm(finding)

    def _fails(self, finding, truth):
        """Return whether a load fails as the finding says. One that blames the import needs the import to fail."""
        if "the first call fails" in finding["message"].lower():
            return truth.nvrtc_fails
        # A wheel with only private modules has none that the probe imports first. It imports each when it loads it.
        if "the import fails" in finding["message"].lower() and self.environment.modules:
            return truth.loader_stops_import or bool(truth.import_errors and self._binary_fails(finding, truth))
        return truth.loader_stops_import or self._binary_fails(finding, truth)

    def _import_or_binary_fails(self, finding):
        return bool(self._truth_for(finding).import_errors) or self._binary_fails(finding, self.truth)

    def _binary_fails(self, finding, truth):
        binary = finding["binary"] or find_blamed_dependency_file(finding)
        error = truth.load_errors.get(binary, "")
        return bool(LOADER_ERROR.search(error) or "not found" in error) and binary not in truth.plugins

    def _truth_for(self, finding, *requirements):
        """Return the truth with the extra that a finding names, and with more requirements."""
        if extra := OF_AN_EXTRA.match(finding["message"]):
            wheel = self.requirements[0].partition("[")[0]
            requirements = (f"{wheel}[{extra['extra']}]", *requirements)
        if not requirements:
            return self.truth
        if requirements not in self._truths:
            self.environment.install(*self.requirements, *requirements)
            # `try_everything` imports the wheel's modules and loads its binaries.
            self._truths[requirements] = self.environment.try_everything()
            self.environment.install("--exact", "--upgrade", *self.requirements)
        return self._truths[requirements]

    def _fails_with_old_release(self, finding, old):
        """Install the old release that a finding names, or put it on LD_LIBRARY_PATH, and try again."""
        name = old["name"]
        version = old["version"]
        if "LD_LIBRARY_PATH" not in old[0]:
            return self._fails(finding, self._truth_for(finding, f"{name}=={version}"))
        # The message may name a CUDA release. Then take the library's package, in the version that came with it.
        if name == "CUDA":
            # A component is a part of CUDA, such as cuBLAS, and has one package for each CUDA major version.
            name = libraries.identify(finding["library"]).component.package(int(version.partition(".")[0]))
            first_version = releases.first_version(name, version)
            version = f"{version}.*" if first_version == version else first_version
        if (name, version) not in self._truths:
            folder = self.environment.folder / f"{name}-{version}"
            self.environment.install("--no-deps", "--resolution=lowest", "--target", folder, f"{name}=={version}")
            self._truths[name, version] = self.environment.try_everything(list(folder.rglob("lib")))
        return self._fails(finding, self._truths[name, version])

    def _error_of_importing(self, module):
        return self.environment.try_everything(more_modules=[module]).import_errors.get(module, "")

    def _confirm_missing_module(self, finding):
        """Confirm that the import fails and no file is that module, or else import the module itself."""
        path = self.environment.site_packages / finding["library"].replace(".", "/")
        has_file = path.is_dir() or any(file.suffix in (".py", ".so") for file in path.parent.glob(f"{path.name}.*"))
        if not has_file and self._import_or_binary_fails(finding):
            return True
        return f"No module named '{finding['library']}'" in self._error_of_importing(finding["library"])

    def _confirm_numpy_abi(self, finding):
        """Confirm that the import fails and the binary does not name NumPy 2's package, or else import the binary."""
        knows_numpy_2 = b"numpy._core" in self.environment.path_of(finding["binary"]).read_bytes()
        if not knows_numpy_2 and self._import_or_binary_fails(finding):
            return True
        module = installed_path(finding["binary"]).partition(".")[0].replace("/", ".")
        return re.search(r"_ARRAY_API|failed to import|NumPy 1", self._error_of_importing(module)) is not None

    def _confirm_corrupt_binary(self, finding):
        """Confirm that the loader refuses the file as damaged, or that cuobjdump refuses its device code."""
        binary = finding["binary"] or find_blamed_dependency_file(finding)
        if DAMAGE.search(self.truth.load_errors.get(binary, "")):
            return True
        return bool(finding["binary"]) and census_readers.has_damaged_device_code(self.environment.path_of(binary))

    def _confirm_missing_sublibrary(self, finding):
        """Confirm that no binary can open or links the sublibrary, which one of NVIDIA's libraries opens itself."""
        if self._truth_for(finding).nvrtc_fails:
            return True
        stem = finding["library"].partition(".so")[0]
        # `truth.loaded` has, for each binary that loads, the libraries that its dlopen would find.
        is_openable = any(name.startswith(stem) for names in self.truth.loaded.values() for name in names)
        return not is_openable and not any(stem in binary for binary in self.truth.at_import)

    def _confirm_unbounded_torch(self, finding):
        """Install a torch from before the release that the finding names, if it names one, and load the binary."""
        first_working = re.search(r"Before torch ([\d.]+),", finding["message"])
        if first_working is None:
            return self._binary_fails(finding, self.truth)
        return self._binary_fails(finding, self._truth_for(finding, f"torch<{first_working[1]}"))

    def _confirm_file_collision(self, finding):
        """Confirm that the RECORD files of two installed packages give the path different hashes."""
        rows = set()
        for record in self.environment.site_packages.glob("*.dist-info/RECORD"):
            rows.update(row for row in record.read_text().splitlines() if row.startswith(f"{finding['binary']},"))
        return len(rows) > 1

    def _confirm_executable_stack(self, finding):
        """This machine's glibc may still allow it, so ask readelf."""
        paths = [self.environment.path_of(finding["binary"])]
        if finding["library"]:  # the fault is in a dependency's file
            paths = self.environment.site_packages.rglob(finding["library"])
        return any(map(census_readers.has_executable_stack, paths))

    def _confirm_wrong_platform_tag(self, finding):
        """Confirm that the binary is for one system, CPU or Python, or needs the symbol version that is named."""
        message = finding["message"]
        if "It is a binary for" in message:
            # `members` are the wheel's binaries for this machine.
            return bool(self.truth.import_errors) and not self.environment.members
        if "The tag allows Python" in message:
            is_imported = finding["binary"] in self.truth.at_import or bool(self.truth.import_errors)
            return is_imported and any(self._installs_without_module(finding["binary"], python) for python in PYTHONS)
        if "allows other CPUs" in message:
            machine = re.search(r"Machine:.*", self.environment.read_with("readelf -h", finding["binary"]))
            if machine is None or "the tag any" in message:
                return machine is not None and "-any.whl" in self.requirements[0]
            return "X86-64" not in machine[0] and bool(self.truth.import_errors or not self.environment.members)
        version = re.search(r"GLIBC_[\w.]+(?= is not found)", finding["message"])
        if version is None:
            return False
        # readelf finds no versions in a file without section headers, but the loader names one that this system lacks.
        loader_error = self.truth.load_errors.get(finding["binary"], "")
        return version[0] in loader_error + self.environment.read_with("readelf -VW", finding["binary"])

    def _installs_without_module(self, member, python):
        """Return whether uv takes the wheel for a Python that finds no file for this extension module."""
        path = self.environment.path_of(member)
        stem = path.name.partition(".")[0]
        suffixes = (f".cpython-{python.replace('.', '')}-x86_64-linux-gnu.so", ".abi3.so", ".so", ".py")
        if any(path.with_name(stem + suffix).exists() for suffix in suffixes):
            return False
        command = [find_uv_bin(), "pip", "compile", "--no-deps", "--python-version", python, "-"]
        done = subprocess.run(command, input=self.requirements[0], capture_output=True, text=True, check=False)
        return done.returncode == 0

    def _confirm_bundled_driver(self, finding):
        """Confirm that the file defines the driver's first function."""
        exports = self.environment.read_with("nm -D --defined-only", finding["binary"])
        return re.search(r"\b(cuInit|nvmlInit\w*)\b", exports) is not None

    def _confirm_links_libpython(self, finding):
        """This machine's Python may have that library, so ask readelf."""
        return "[libpython3" in self.environment.read_with("readelf -dW", finding["binary"])

    def _confirm_moved_into_libc(self, finding):
        """Confirm that the binary imports a function of librt without a version, and does not need librt."""
        imports = self.environment.read_with("nm -Du", finding["binary"])
        calls_librt = re.search(r"U (shm_|timer_|aio_|mq_|lio_)\w+$", imports, re.MULTILINE) is not None
        return calls_librt and "[librt.so" not in self.environment.read_with("readelf -dW", finding["binary"])

    def _confirm_not_executable(self, finding):
        return not os.access(self.environment.site_packages / installed_path(finding["binary"]), os.X_OK)
