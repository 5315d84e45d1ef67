"""Find out which wheels of torch exist, and return them as a `TorchGrid`.

PyTorch's own index has a page for each CUDA release. If it cannot be asked, cuwheel's table of torch releases stands
in. The package index, usually PyPI, has one build of each version, and is asked only about releases that the table
lacks. A minor is the first two numbers of a version, such as 2.9.

The class `Release` is no release of torch or of CUDA: it describes one wheel file on an index.

A row of the table is one minor. Its `patches` counts its versions, `cuda` and `aarch64` list the CUDA releases of its
builds for x86-64 and aarch64, and `pypi` is that of its Linux build on PyPI. The `WheelStore` gives access to indexes.

A MachineError says that an index cannot be asked. It becomes a warning here, and the plan goes on.
"""

import itertools
from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from cuwheel.catalog import releases, torch
from cuwheel.catalog.tables import load_table
from cuwheel.catalog.versions import PythonVersion, major_minor, version_tuple
from cuwheel.deps.release import Release
from cuwheel.deps.store import WheelStore
from cuwheel.deps.torch_builds import cuda_of_wheel, list_torch_index
from cuwheel.errors import MachineError
from cuwheel.plan import systems
from cuwheel.plan.axes import NEWEST_TORCHES
from cuwheel.plan.torch_grid import TorchGrid, TorchWheel
from cuwheel.remote import constraints
from cuwheel.results.matrix import CPU
from cuwheel.util.threads import in_parallel
from cuwheel.wheel.name import parse_name
from cuwheel.wheel.target import Target, is_cuda_platform


def read_grid(store: WheelStore, torch_index_url: str, torches: Sequence[str], cudas: Sequence[str]) -> TorchGrid:
    """Return the wheels that exist, and that the user's constraints files allow.

    `torches` and `cudas` are the values that the matrix names. They are looked for even if cuwheel's tables lack them.
    """
    table = torch.known_releases()
    grid = TorchGrid(pypi_cudas={minor: row.pypi for minor, row in table.items()})
    has_torch_index = True
    try:
        grid.wheels.update(_read_torch_index(store, torch_index_url, cudas))
        for wheel in _read_table():  # a mirror may leave out the builds that PyPI has
            if wheel.os == systems.LINUX and wheel.cuda == grid.pypi_cudas[major_minor(wheel.version)]:
                grid.wheels.add(wheel)
    except MachineError as error:
        has_torch_index = False
        grid.wheels.update(_read_table())
        first_minor, *_, last_minor = table
        grid.warnings.append(
            f"PyTorch's index cannot be asked ({error}), so the builds of torch {first_minor} to {last_minor} are "
            "from cuwheel's table, and other releases have only their builds on the package index"
        )
    try:
        _add_package_index(grid, store, torches)
    except MachineError as error:
        grid.warnings.append(f"the package index cannot be asked about torch ({error})")
    if not has_torch_index:
        grid.partly_known = {major_minor(wheel.version) for wheel in grid.wheels} - table.keys()
    _apply_constraints(grid, store.uv.constraints)
    return grid


def _read_torch_index(store: WheelStore, torch_index_url: str, named_cudas: Sequence[str]) -> list[TorchWheel]:
    """Return the wheels on PyTorch's index. Raise MachineError if it does not answer, or has none at all."""
    cudas = ["", *_list_cudas_to_ask_for(named_cudas)]  # the empty one is for the builds without CUDA
    pages = in_parallel(lambda cuda: list_torch_index(store, torch_index_url, cuda), cudas)
    wheels: list[TorchWheel] = []
    for cuda, page in zip(cudas, pages, strict=True):
        for file in page:
            wheels += _describe(file, cuda)
    if not wheels:
        raise MachineError("it lists no torch")
    return wheels


def _list_cudas_to_ask_for(named_cudas: Sequence[str]) -> list[str]:
    """Return the CUDA releases that can be installed, the next few to come, and those that the matrix names."""
    oldest = version_tuple(load_table("toolkit")["oldest"])
    cudas = [release for release in releases.known_releases() if version_tuple(release) >= oldest]
    major, minor = version_tuple(cudas[-1])
    cudas += [f"{major}.{minor + 1}", f"{major}.{minor + 2}", f"{major + 1}.0"]
    cudas += [major_minor(cuda) for cuda in named_cudas if "." in cuda]
    return list(dict.fromkeys(cudas))


def _read_table() -> Iterator[TorchWheel]:
    """Yield the wheels that cuwheel's table stands for."""
    for minor, row in torch.known_releases().items():
        cudas_by_system = {
            systems.LINUX: row.cuda,
            systems.LINUX_AARCH64: row.aarch64,
            systems.WINDOWS: row.cuda,
        }
        versions = [f"{minor}.{patch}" for patch in range(row.patches)]
        for system, cudas in cudas_by_system.items():
            for version, cuda, python in itertools.product(versions, [CPU, *cudas], row.python):
                yield TorchWheel(version, cuda, system, python)


def _add_package_index(grid: TorchGrid, store: WheelStore, named_torches: Sequence[str]) -> None:
    """Add the package index's builds of the minors that the matrix may mean and that the table lacks."""
    for (minor, system), files in _list_package_index(store, named_torches).items():
        cuda = ""
        if system != systems.WINDOWS:  # PyPI's builds for Windows have no CUDA
            # The files of one minor and system have one CUDA. It is read from only one, as that takes a request.
            cuda = cuda_of_wheel(store, files[-1], Target.from_options(systems.SYSTEMS[system].platform))
        if cuda and system == systems.LINUX:
            grid.pypi_cudas[minor] = cuda
        for file in files:
            grid.wheels.update(_describe(file, cuda))
            grid.wheels.update(_describe(file, ""))  # a CUDA build also serves to build a wheel without CUDA


def _list_package_index(store: WheelStore, named_torches: Sequence[str]) -> dict[tuple[str, str], list[Release]]:
    """Return the wheel files that `_add_package_index` is to add, by minor and system."""
    table = torch.known_releases()
    missing_minors = {major_minor(version) for version in named_torches if version_tuple(version)} - table.keys()
    wants_the_newest = any(NEWEST_TORCHES.fullmatch(version) for version in named_torches)  # such as `latest-3`
    if not missing_minors and not wants_the_newest:
        return {}
    newest_in_table = max(map(version_tuple, table))

    files: dict[tuple[str, str], list[Release]] = {}
    for link in store.indexes.links(torch.PACKAGE):
        name = parse_name(link.filename)
        minor = major_minor(name.version.base_version)
        system = _system_of(name.platform)
        is_wanted = minor in missing_minors or (wants_the_newest and version_tuple(minor) > newest_in_table)
        is_final = not link.yanked and not name.version.local and not name.version.is_prerelease
        if system and is_wanted and is_final:
            files.setdefault((minor, system), []).append(Release.at(link.url, link.sha256))
    return files


def _apply_constraints(grid: TorchGrid, lines: Sequence[str]) -> None:
    """Take out the versions that the lines of the constraints files forbid, since no build could install them."""
    for constraint in constraints.requirements(lines):
        if canonicalize_name(constraint.name) != torch.PACKAGE or constraint.marker:
            continue
        allowed = set(constraint.specifier.filter({wheel.version for wheel in grid.wheels}))
        forbidden = {wheel for wheel in grid.wheels if wheel.version not in allowed}
        if forbidden:
            grid.wheels -= forbidden
            grid.constraints.append(str(constraint))


def _describe(file: Release, cuda: str) -> Iterator[TorchWheel]:
    """Yield a wheel file once for each Python that it serves. One for macOS, or of a pre-release, yields nothing."""
    name = parse_name(file.filename)
    system = _system_of(name.platform)
    if not system or name.version.is_prerelease:
        return
    for tag in name.tags:
        if python := PythonVersion.parse(tag.abi):
            yield TorchWheel(name.version.base_version, cuda or CPU, system, str(python))


def _system_of(platform_tag: str) -> str:
    """Return the matrix file's name for a wheel's platform, or an empty string if it has none."""
    if platform_tag == "any" or not is_cuda_platform(platform_tag):
        return ""
    target = Target.from_options(platform_tag)
    for system, defaults in systems.SYSTEMS.items():
        if defaults.platform == f"{target.system}-{target.machine}":
            return system
    return ""
