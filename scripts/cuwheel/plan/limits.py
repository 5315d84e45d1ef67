"""Why a cell is impossible. Each function gives the reason, or nothing."""

from collections.abc import Sequence

from cuwheel.catalog import gpus, releases
from cuwheel.catalog.tables import table
from cuwheel.catalog.versions import numbers
from cuwheel.plan import systems
from cuwheel.plan.spec import Runner
from cuwheel.wheel.target import allows_python


def release_of(cuda: str) -> str:
    """`12.9` for `12`, and `12.6` for `12.6.3`. `latest` has no numbers, and gets the newest that is known."""
    leading = numbers(cuda)[:2]
    known = [release for release in table("releases")["releases"] if numbers(release)[: len(leading)] == leading]
    return str(max(known, key=numbers, default=".".join(map(str, (*leading, 0)[:2]))))


def compilable(arch: Sequence[str], cuda: str) -> tuple[str, ...]:
    """Those of the architectures that this release's nvcc has."""
    return tuple(
        name
        for name in arch
        if name == gpus.ALL_MAJOR or gpus.parse(name).compiled_by(release_of(cuda), gpus.suffix(name))
    )


def of_platform(system: str, python: str, requires_python: str) -> str:
    if system == systems.MACOS:
        return "macOS has no CUDA"
    if python.endswith("t") and numbers(python[:-1]) < (3, 13):
        return "free-threaded Pythons begin with 3.13"
    if not allows_python(requires_python, python.removesuffix("t")):
        return f"the project requires Python {requires_python}"
    return ""


def of_compiler(arch: Sequence[str], cuda: str) -> str:
    return f"the nvcc of CUDA {cuda} lacks {', '.join(arch)}" if arch and not compilable(arch, cuda) else ""


def of_runner(runner: Runner, cuda: str, built_with: str, arch: Sequence[str]) -> str:
    """Whether a wheel with these architectures can run there, with the libraries of `cuda`."""
    gpu, floor = runner.gpu, releases.major_floor(numbers(release_of(cuda))[0])
    if runner.driver and runner.driver < floor:
        return f"driver {runner.driver} is too old: CUDA {cuda} needs {releases.describe_driver(floor)}"
    if not gpu.compiled_by(release_of(cuda)):
        return f"the nvcc of CUDA {cuda} lacks {gpu.arch}"
    if not arch or (gpus.ALL_MAJOR in arch and gpu.compiled_by(release_of(built_with))):
        return ""
    targets = sorted((gpus.parse(name).sm, gpus.suffix(name)) for name in arch if name != gpus.ALL_MAJOR)
    if any(gpu.accepts("sass", *target) for target in targets):
        return ""
    if gpus.ALL_MAJOR not in arch and not gpu.accepts("ptx", *targets[-1]):
        return f"the wheel is built for {', '.join(arch)}, which {gpu.arch} cannot run"
    isa = table("releases")["releases"].get(release_of(built_with), {}).get("ptx", "99")
    if runner.driver and runner.driver < releases.ptx_floor(isa):
        needed = releases.describe_driver(releases.ptx_floor(isa))
        return (
            f"driver {runner.driver} is too old: {gpu.arch} would compile the PTX of CUDA {built_with}, with {needed}"
        )
    return ""
