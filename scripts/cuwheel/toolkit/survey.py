"""Find out which CUDA components a folder holds."""

import contextlib
import importlib.metadata
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from cuwheel.catalog import components, libraries, releases
from cuwheel.catalog.components import INTEGRATION, INTEGRATION_COMPONENT
from cuwheel.catalog.tables import table
from cuwheel.catalog.versions import minor_of, starts_with
from cuwheel.deps.toolkit_files import Artifact
from cuwheel.errors import CuwheelError
from cuwheel.toolkit import manifest
from cuwheel.toolkit.conda import is_cudas
from cuwheel.toolkit.redist import platform_of
from cuwheel.toolkit.source import release_of
from cuwheel.util import process
from cuwheel.wheel.target import Target

_ARCHIVES = (
    re.compile(
        r"(?P<package>\w+)-(?P<platform>[a-z]+-\w+)-(?P<version>[\d.]+)(_cuda(?P<major>\d+)[\d.]*)?-archive\.(tar\.[gx]z|zip)"
    ),
    re.compile(r"(?P<package>(nvidia|cutensor)_\w+)-(?P<version>[\d.]+)-.*\.whl"),
    re.compile(
        r"(?P<package>(cuda-|lib(cu|n[pv])|cudnn|nccl|cutensor|cusparselt)[\w-]*)-(?P<version>[\d.]+)-\w+\.(conda|tar\.bz2)"
    ),
)
_CCCL = re.compile(r"include/(cccl|cub|cuda|nv|thrust)/|lib/cmake/")
_NVCC = re.compile(r"bin/|nvvm/|include/(crt/|fatbinary|nvPTXCompiler)|lib/(x64/)?(lib)?nvptxcompiler")
_TOOLS = ("cuobjdump", "cuxxfilt", "gdb", "nvdisasm", "nvprune", "sanitizer", "nvprof", "nvvp")


@dataclass(frozen=True)
class Holding:
    place: Path
    artifacts: list[Artifact]
    label: str = ""  # the release with its patch number, if the folder says

    @property
    def compilers(self) -> list[str]:
        minors = {one.cuda for one in self.artifacts if one.component == "nvcc"}
        return sorted(self.label if starts_with(self.label, minor) else minor for minor in minors)


def look_at(place: Path, target: Target) -> Holding:
    """Installed files are taken to be for this machine. Archives say what they are for."""
    native = Target.chosen()
    if (target.system, target.machine) == (native.system, native.machine):
        if (place / "conda-meta").is_dir():
            return Holding(place, [*_conda_packages(place), *_pip_packages(place)])
        if (place / "nvvm").is_dir() or (place / "version.json").is_file():
            return _toolkit(place)
        if found := list(_pip_packages(place)):
            return Holding(place, found)
    return Holding(place, [] if (place / "bin").is_dir() else list(_archives(place, target)))


def _artifact(package: str, version: str, file: str, members: dict[str, str], major: object = "") -> Artifact:
    component = components.canonical(package)
    cuda = release_of(component, version) or str(major or "")
    size = sum(os.lstat(path).st_size for path in members.values())
    return Artifact(component, "local", package, version, file, size=size, cuda=cuda, members=members)


def _pip_packages(place: Path) -> Iterator[Artifact]:
    """Before CUDA 13 the compiler's and the runtime's packages lack nvcc and the static libraries."""
    sites = [place, *place.glob("lib*/python*/site-packages"), place / "Lib" / "site-packages"]
    for found in importlib.metadata.distributions(path=[*dict.fromkeys(str(site.resolve()) for site in sites)]):
        name = canonicalize_name(found.metadata["Name"] or "")
        if name.startswith(("nvidia-", "cutensor")) and not _is_partial(name):
            paths = {str(file): str(found.locate_file(file)) for file in found.files or () if ".." not in file.parts}
            members = {member: path for member, path in paths.items() if os.path.isfile(path)}
            if any("/include/" in member or "/bin/" in member or "/lib/" in member for member in members):
                yield _artifact(name, found.version, f"{name}.whl", members, libraries.labelled_major(name))


def _is_partial(package: str) -> bool:
    return bool(libraries.labelled_major(package)) and components.canonical(package) in components.compiler()


def _conda_packages(place: Path) -> Iterator[Artifact]:
    for path in sorted(place.glob("conda-meta/*.json")):
        with contextlib.suppress(ValueError, KeyError, TypeError):
            record = json.loads(path.read_bytes())
            if is_cudas(record["name"], record["depends"]):
                members = {name: str(place / name) for name in record["files"] if os.path.lexists(place / name)}
                major = re.search(r"cuda-version\W+(\d+)", " ".join(record["depends"]))
                if not any(name.startswith("etc/conda") for name in members):  # those only set conda's variables
                    yield _artifact(
                        record["name"], record["version"], f"{path.stem}.conda", members, major and major[1]
                    )


def _toolkit(root: Path) -> Holding:
    """An installer leaves no list of files, so each is given to a component by its name."""
    stated: dict[str, str] = {}
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        entries = json.loads((root / "version.json").read_bytes())
        stated = {components.canonical(name): str(entry["version"]) for name, entry in entries.items()}
    release = _nvcc_version(root) or stated.get("cuda", "")
    groups: dict[str, dict[str, str]] = {}
    for name, path in _files(root) if release else ():
        groups.setdefault(_component_of(name), {})[f"toolkit/{name}"] = path
    artifacts = []
    for name, members in sorted(groups.items()):
        known = libraries.components().get(name)
        versions = [match[1] for member in members if (match := re.search(r"\.so\.(\d+\.\d+[\d.]+)$", member))]
        usual = releases.first_version(known.base, minor_of(release)) if known else ""
        version = release if name == "nvcc" else stated.get(name) or next(iter(versions), usual or minor_of(release))
        size = sum(os.lstat(path).st_size for path in members.values())
        if name in components.compiler() or any("/lib/" not in member for member in members):
            cuda = minor_of(release)
            artifacts.append(
                Artifact(name, "local", name, version, f"{name}.folder", size=size, cuda=cuda, members=members)
            )
    label = stated.get("cuda", "")
    return Holding(root, artifacts, label if len(label.rpartition(".")[2]) == 1 else "")  # some give a build number


def _nvcc_version(root: Path) -> str:
    program = next((path for path in (root / "bin/nvcc", root / "bin/nvcc.exe") if path.is_file()), None)
    with contextlib.suppress(OSError):
        if program and (
            match := re.search(r", V(\d+\.\d+\.\d+)", process.run([program, "--version"], timeout=60).output)
        ):
            return match[1]
    return ""


def _files(root: Path) -> Iterator[tuple[str, str]]:
    """`include` and `lib64` are often links into `targets`."""
    folders = {
        "bin": "bin",
        "include": "include",
        "nvvm": "nvvm",
        "lib": "lib64" if (root / "lib64").is_dir() else "lib",
        INTEGRATION: INTEGRATION,
    }
    for name, folder in folders.items():
        for parent, _, files in os.walk(root / folder):
            for path in (Path(parent, file) for file in files):
                yield f"{name}/{path.relative_to(root / folder).as_posix()}", str(path)
    if (root / "EULA.txt").is_file():
        yield "LICENSE", str(root / "EULA.txt")


def _component_of(name: str) -> str:
    if _CCCL.match(name):
        return "cccl"
    if name.startswith(INTEGRATION):
        return INTEGRATION_COMPONENT
    stem = name.rpartition("/")[2].lower().removeprefix("lib")
    if name.startswith("bin/") and (tool := components.canonical(stem.removesuffix(".exe"))) in _TOOLS:
        return tool
    if name.startswith("bin/") and re.match(r"nsight|nsys|ncu|computeprof", stem):
        return "nsight"
    known = sorted({*libraries.components(), *table("toolkit")["products"], "nvml"} - {"cudart"}, key=len, reverse=True)
    owner = next((one for one in known if stem.startswith(one) or f"/{one}" in name.lower()), None)
    return owner or (
        "profiler" if "profiler_api" in stem else "nvcc" if _NVCC.match(name) and "cudart" not in stem else "cudart"
    )


def _archives(place: Path, target: Target) -> Iterator[Artifact]:
    """Where a manifest lies among them, its hashes are checked."""
    paths = [path for depth in range(4) for path in sorted(place.glob("*/" * depth + "*.*")) if path.is_file()]
    hashes: dict[str, str] = {}
    for path in (path for path in paths if manifest.NAME.fullmatch(path.name)):
        hashes |= {one.path.rpartition("/")[2]: one.sha256 for one in manifest.read(path.read_bytes(), path.name)}
    for path in paths:
        match = next(filter(None, (pattern.fullmatch(path.name) for pattern in _ARCHIVES)), None)
        if match is None or not _is_for(path, match.groupdict().get("platform"), target):
            continue
        package = match["package"].replace("_", "-") if path.suffix == ".whl" else match["package"]
        if not _is_partial(package) and package != "cuda-version":
            component = components.canonical(package)
            major = match.groupdict().get("major") or libraries.labelled_major(package) or ""
            cuda, size = release_of(component, match["version"]) or str(major), path.stat().st_size
            yield Artifact(
                component,
                "local",
                package,
                match["version"],
                path.name,
                hashes.get(path.name, ""),
                size,
                str(path),
                cuda,
            )


def _is_for(path: Path, platform: str | None, target: Target) -> bool:
    if path.suffix == ".whl":
        with contextlib.suppress(CuwheelError):
            return target.rank(path.name) is not None
        return False
    return platform in (None, platform_of(target), f"{target.system}-all")
