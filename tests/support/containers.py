"""Run programs in an old Debian as a container would, by chroot in a private mount namespace. It needs root.

The *image* is the folder that debootstrap makes, once, in cuwheel's cache. It has g++, Debian's own Python 3.9, a newer
Python from conda-forge where a manylinux image has one, and no CUDA. A *container* is a copy that a test may change.
It shares this machine's network, and gets its name servers, certificates and package index.
"""

import asyncio
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from cuwheel import config
from cuwheel.remote import pipconfig
from cuwheel.remote.conda import Channel
from cuwheel.storage.cache import default_cache_folder, make_cache_key
from cuwheel.storage.locks import hold_lock
from cuwheel.wheel.target import Target
from tests.support.kit import REPO_ROOT, run_checked
from tests.support.tools import skip_unless_in_ci

SUITE = "bullseye"  # the oldest that Debian's mirrors serve
PLATFORM_TAG = "manylinux_2_31_x86_64"  # of its glibc
PYTHON_PREFIX = "/opt/python/cp312-cp312"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_DEBIAN_PACKAGES = "ca-certificates,g++,make,python3"
_CONDA_SPECS = ("python 3.12.*", "pip")
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


@dataclass
class Container:
    """A root folder, and how it is entered."""

    root: Path
    mounts: dict = field(default_factory=dict)  # a folder of the host, by its path within
    variables: dict = field(default_factory=dict)  # those of the image, which every program gets

    @classmethod
    def create(cls, folder):
        """Copy the image to a new folder."""
        run_checked("cp", "--archive", "--reflink=auto", _prepare_image(), folder)
        container = cls(folder, variables={"PATH": SYSTEM_PATH, "HOME": "/root"})
        for name in ("/etc/resolv.conf", "/etc/hosts"):
            shutil.copyfile(name, container.host(name))
        pip = pipconfig.read()
        shutil.copyfile(pip.get("cert") or _CERTIFICATES, container.host(_CERTIFICATES))
        container.variables |= dict.fromkeys(("SSL_CERT_FILE", "PIP_CERT"), _CERTIFICATES)
        for key in ("index-url", "proxy", "trusted-host"):
            if key in pip:
                container.variables[f"PIP_{key.upper().replace('-', '_')}"] = pip[key]
        container.host("/no-mirror").mkdir()  # in place of NVIDIA's and PyTorch's servers
        container.variables |= dict.fromkeys(("CUWHEEL_MIRROR", "CUWHEEL_TORCH_INDEX_URL"), "/no-mirror")
        return container

    def host(self, path):
        """Return the host's path of a file within."""
        for mount_point, folder in self.mounts.items():
            if Path(path).is_relative_to(mount_point):
                return folder / Path(path).relative_to(mount_point)
        return self.root / Path(path).relative_to("/")

    def copy_cuwheel(self, path):
        """Copy what an action or pip needs of this checkout to a folder within."""
        for name in ("actions", "scripts"):
            shutil.copytree(REPO_ROOT / name, self.host(path) / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(REPO_ROOT / name, self.host(path))

    def prefix(self, cwd="/", user=0, **variables):
        """Return the words that run whatever command follows them within. The mounts end with that command."""
        lines = ["set -e"]
        for kind, mount_point in (("proc", "proc"), ("tmpfs", "dev/shm")):
            lines.append(shlex.join(["mount", "-t", kind, kind, str(self.root / mount_point)]))
        for mount_point, folder in self.mounts.items():
            target = self.root / mount_point.lstrip("/")
            target.mkdir(parents=True, exist_ok=True)
            lines.append(shlex.join(["mount", "--bind", str(folder), str(target)]))
        lines.append('exec "$@"')
        assignments = [f"{name}={value}" for name, value in (self.variables | variables).items()]
        return [
            *("unshare", "--mount", "--propagation=private", "sh", "-c", "\n".join(lines), "sh"),
            *("chroot", f"--userspec={user}:{user}", "--groups=", str(self.root)),
            *("env", "--ignore-environment", f"--chdir={cwd}", *assignments),
        ]

    def run(self, *command, **options):
        """Run a program within, and return the `CompletedProcess`. `options` are those of `prefix`."""
        words = [*self.prefix(**options), *map(str, command)]
        return subprocess.run(words, capture_output=True, text=True, check=False, stdin=subprocess.DEVNULL)

    def sh(self, script, **options):
        """Run a shell script within, assert that it succeeds, and return its output."""
        done = self.run("sh", "-ec", script, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


def _prepare_image():
    """Return the image's folder, after making it if the cache lacks it."""
    if os.geteuid() != 0 or not shutil.which("debootstrap"):
        skip_unless_in_ci("it needs root, and debootstrap")
    image = default_cache_folder() / "images" / make_cache_key(SUITE, _DEBIAN_PACKAGES, _CONDA_SPECS)[:8]
    finished_marker = image.with_suffix(".whole")
    with hold_lock(image.with_suffix(".lock")):
        if not finished_marker.exists():
            shutil.rmtree(image, ignore_errors=True)
            flags = ("--variant=minbase", f"--include={_DEBIAN_PACKAGES}")
            # Its mounts stay in a namespace, so that a killed run leaves none in the cache.
            run_checked("unshare", "--mount", "debootstrap", *flags, SUITE, image, _find_debian_mirror())
            (image / "dev/shm").mkdir(exist_ok=True)
            _install_python(image)
            finished_marker.touch()
    return image


def _find_debian_mirror():
    """Return the address that this machine's apt gets Debian from."""
    addresses = run_checked("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not addresses:
        skip_unless_in_ci("apt has no lists from a Debian mirror; on Debian, run apt-get update")
    return addresses[0]


def _install_python(image):
    import rattler

    channel = Channel(config.load({}).package_source_options, Target.from_options(PLATFORM_TAG))
    options = {"alternative_target_prefix": PYTHON_PREFIX, "execute_link_scripts": False, "show_progress": False}
    folder = image / PYTHON_PREFIX.lstrip("/")
    asyncio.run(rattler.install(channel.solve(_CONDA_SPECS), folder, channel.cache / "packages", **options))


def assert_gemm_works_in(container, wheel):
    """Assert that a wheel of examples/gemm, given by its path within, fits the image's own libraries and imports.

    The image's loader judges the symbol versions by itself, since conda-forge's Python brings a newer libstdc++.
    """
    container.sh(f"{PYTHON_PREFIX}/bin/python -m venv --without-pip /venv")
    container.sh(f"{PYTHON_PREFIX}/bin/pip --python /venv/bin/python install --no-compile {shlex.quote(wheel)}[cu12]")
    site = "/venv/lib/python3.12/site-packages"
    binaries = container.sh(f"find {site}/gemm* -name '*.so*'").split()
    assert len(binaries) == 2  # the extension module, and the wrapper that opens cuBLAS
    promised_minor = int(re.search(r"manylinux_2_(\d+)", wheel)[1])
    for binary in binaries:
        resolved = container.sh(f"ldd --verbose {binary} 2>&1")
        assert "not found" not in resolved
        assert PYTHON_PREFIX not in resolved
        needed_minors = re.findall(r"GLIBC_2\.(\d+)", run_checked("readelf", "--version-info", container.host(binary)))
        assert max(map(int, needed_minors)) <= promised_minor

    program = "import gemm; gemm.cublas_version(); print(open('/proc/self/maps').read())"
    loaded = container.sh(f"/venv/bin/python -c {shlex.quote(program)}").split()
    cublas_files = {path for path in loaded if "libcublas" in path}
    assert cublas_files
    assert all(path.startswith(f"{site}/nvidia/") for path in cublas_files), cublas_files
