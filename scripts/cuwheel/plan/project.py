"""What a project's own files say about its matrix."""

import re
from dataclasses import replace
from pathlib import Path

from cuwheel import config
from cuwheel.catalog.versions import numbers, parse_cuda, parse_cuda_major, parse_default_major
from cuwheel.deps import toolkit_lock
from cuwheel.plan.spec import LATEST, Spec, parse_arch
from cuwheel.util.text import read_toml
from cuwheel.wheel.target import allows_python

_PYTHONS = ("3.12", "3.13", "3.14", "3.11", "3.10", "3.9", "3.8")  # the first that the project allows is its default
# How scikit-build-core, setuptools, meson-python, py-build-cmake and PyO3 are told to build one wheel for many Pythons.
_ABIS = {
    "py3": r"""py[-_]api"?\s*=\s*["'](py2\.)?py3""",
    "abi3": r"""py[-_](limited[-_])?api["']?\s*[=:]\s*["']?cp3|limited-api\s*=\s*true|abi3-py3|python_abi.*abi3""",
}
_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "Cargo.toml")


def completed(spec: Spec) -> Spec:
    """With what the matrix file leaves out taken from [tool.cuwheel] and the build's settings."""
    settings, allowed = config.load({}, Path(spec.project)), requires_python(spec)
    majors = tuple(sorted({parse_cuda_major(text, "--majors") for text in settings.majors}))
    parse_default_major(settings.default_major)  # refused here, before any job starts
    versions = tuple(text for text in settings.pythons if re.fullmatch(r"3\.\d+t?", text))
    return replace(
        spec,
        cuda=spec.cuda or _cudas(settings, majors),
        python=spec.python or versions or (next((v for v in _PYTHONS if allows_python(allowed, v)), _PYTHONS[0]),),
        arch=spec.arch or tuple(map(parse_arch, settings.arch)),
        build=spec.build or ("once" if len(majors) > 1 else "each-major"),
        abi=spec.abi or _abi(Path(spec.project)),
    )


def requires_python(spec: Spec) -> str:
    path = Path(spec.project, "pyproject.toml")
    table = read_toml(path).get("project") if path.is_file() else None
    return str(table.get("requires-python", "")) if isinstance(table, dict) else ""


def _cudas(settings: config.Settings, majors: tuple[int, ...]) -> tuple[str, ...]:
    """The one that the project builds with, and the later majors that it wraps for."""
    locked = (
        next((offer.version for offer in toolkit_lock.read(Path(settings.lock)).values()), "") if settings.lock else ""
    )
    own = settings.cuda or locked or str(next(iter(majors), config.DEFAULT_CUDA))
    first = parse_cuda(own) or LATEST
    return (first, *(str(major) for major in majors if first != LATEST and major > numbers(first)[0]))


def _abi(project: Path) -> str:
    """A wrong guess costs only time: one job then builds for several Pythons in turn."""
    paths = [project / name for name in _FILES if (project / name).is_file()]
    text = "\n".join(re.sub(r"(?m)^\s*#.*", "", path.read_text("utf-8", "replace")) for path in paths)
    return next((abi for abi, pattern in _ABIS.items() if re.search(pattern, text)), "cpython")
