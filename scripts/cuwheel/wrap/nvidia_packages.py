"""Work out which of NVIDIA's packages a wrapped wheel needs in each CUDA major, and which it can do without at import.

A component is a part of the CUDA toolkit that has a package of its own. `cublas`, for one, holds cuBLAS and cuBLASLt.

A wrapped wheel holds a wrapper, a small library that opens CUDA's libraries at the first call, from any of several
majors (12 and 13, say). A spec lists one wrapper's libraries and imported functions. The ABI catalog records which
functions each version of a library has.

`spec.major` and `spec.built_with` are the CUDA major and the release, such as 12.6, that built the wheel. A `Wrappable`
is cuwheel's table entry for one CUDA library. Its `sonames` has a key for each major that it is known in, and `span`
gives the first version of a major and the first version after it.
"""

import re
from collections.abc import Iterable

from packaging.requirements import Requirement

from cuwheel.catalog import abi, libraries, releases, wrapping
from cuwheel.catalog.versions import version_tuple
from cuwheel.catalog.wrapping import Wrappable
from cuwheel.importscan.script import StepKind
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wrap.wrapper_spec import WrapperSpec

_LOWER_BOUND_OPERATORS = (">=", ">", "==", "~=")
_DLL_VERSION_SUFFIX = re.compile(r"(64_|_\d{3}_)[\d_]*$")  # as in cublas64_12 and nvJitLink_120_0


def requirements_for(spec: WrapperSpec, major: int, *, no_older_than_build: bool) -> dict[str, Requirement]:
    """Return, by component, the packages with a wrapper's libraries in a major, in versions that have its imports.

    With `no_older_than_build`, the requirements for the build's own major also exclude versions older than the build's.
    """
    if major < wrapping.known_majors()[0]:  # NVIDIA has no packages for it
        return {}
    libraries_by_component: dict[str, list[Wrappable]] = {}
    for name in spec.called_libraries:
        library = wrapping.wrappable_libraries()[name]
        libraries_by_component.setdefault(library.component.name, []).append(library)

    requirements = {}
    for component, called in libraries_by_component.items():
        oldest_versions = [
            _oldest_version(spec, library, major, no_older_than_build=no_older_than_build) for library in called
        ]
        bounds = [f">={max(oldest_versions, key=version_tuple)}"]
        library = called[-1]  # the libraries of one component share their versions
        if _needs_upper_bound(library, major):
            _, version_limit = library.span(major)
            bounds.insert(0, f"<{version_limit}")
        requirements[component] = Requirement(library.component.package(major) + ",".join(bounds))
    return requirements


def _needs_upper_bound(library: Wrappable, major: int) -> bool:
    """Return whether a package needs an upper bound to stay in a major, and that bound is known.

    From CUDA 13 on, a package's name has no suffix such as `-cu12` to keep it to one major.
    """
    is_numbered_as_cuda = not library.versions  # its version is 13.x in CUDA 13, so the bound is known for any major
    return major >= libraries.FIRST_MAJOR_WITHOUT_SUFFIX and (major in library.sonames or is_numbered_as_cuda)


def _oldest_version(spec: WrapperSpec, library: Wrappable, major: int, *, no_older_than_build: bool) -> str:
    """Return the oldest version of a library in a major that has the spec's imports.

    In the build's own major it is at least the build's version. The exception is when `no_older_than_build` is off and
    the major's first release already has every import.
    """
    catalog = abi.load_abi(library.name)
    first_with_imports = catalog.first_version(major, spec.function_names(library.name))
    first_release_has_them = first_with_imports == catalog.first_version(major)
    # From CUDA 13 on, the catalog starts at a major's very first release. For an earlier major, the index may have
    # releases older than the catalog's first, and nothing is known of their functions.
    any_release_will_do = first_release_has_them and major >= libraries.FIRST_MAJOR_WITHOUT_SUFFIX
    if any_release_will_do or not first_with_imports:
        start_of_major, _ = library.span(major)
        lower_bounds = [start_of_major]
    else:
        lower_bounds = [first_with_imports]

    if major == spec.major and spec.built_with and (no_older_than_build or not first_release_has_them):
        lower_bounds.append(releases.first_version(library.component.package(major), spec.built_with))
    # A release before `unversioned_from` lacks the function names that the wrapper looks up.
    if version_tuple(library.unversioned_from)[:1] == (major,):
        lower_bounds.append(library.unversioned_from)
    return max(lower_bounds, key=version_tuple)


def combined_requirements(
    specs: Iterable[WrapperSpec], major: int, *, no_older_than_build: bool
) -> dict[str, Requirement]:
    """Return, by component, the strictest of the requirements that several wrappers have in a major."""
    strictest: dict[str, Requirement] = {}
    for spec in specs:
        for component, requirement in requirements_for(spec, major, no_older_than_build=no_older_than_build).items():
            if component not in strictest or lower_bound_of(requirement) > lower_bound_of(strictest[component]):
                strictest[component] = requirement
    return strictest


def pip_arguments(spec: WrapperSpec, major: int, *, no_older_than_build: bool) -> str:
    """Return the arguments of `pip install` that get a wrapper its libraries in a major, quoted for a shell."""
    quote = '"' if spec.windows else "'"
    requirements = requirements_for(spec, major, no_older_than_build=no_older_than_build).values()
    return " ".join(f"{quote}{requirement}{quote}" for requirement in requirements)


def lower_bound_of(requirement: Requirement) -> tuple[int, ...]:
    """Return the numbers of a requirement's lower bound, or an empty tuple if it has none."""
    bounds = [
        version_tuple(clause.version) for clause in requirement.specifier if clause.operator in _LOWER_BOUND_OPERATORS
    ]
    return max(bounds, default=())


def freed_components(
    wheel: WheelFacts, linked_before: Iterable[libraries.Library], linked_after: Iterable[libraries.Library]
) -> set[str]:
    """Return the components that the import no longer needs, given the libraries linked before and after wrapping."""
    needed_before = {library.component.name for library in linked_before}
    needed_after = {library.component.name for library in linked_after} | _components_used_by_python(wheel)
    # `with_needs` adds the components that these components link.
    return wrapping.with_needs(needed_before) - wrapping.with_needs(needed_after)


def _components_used_by_python(wheel: WheelFacts) -> set[str]:
    """Return the components that the wheel's Python code imports or loads itself, and so cannot do without."""
    mentioned_names = set()
    # `script` outlines the wheel's Python code. Each step is an import, or a load of or a search for a library.
    # Its `hints` are the other strings that went into a path. `function_steps` run only when a function is called.
    for step in (*wheel.script.steps, *wheel.script.function_steps):
        if step.kind == StepKind.IMPORT and not step.names[0].startswith("nvidia."):
            continue
        for text in (*step.names, *step.hints):
            for word in re.findall(r"\w+", text.lower()):
                mentioned_names.add(_bare_name(word))

    used = set()
    for name, component in libraries.components().items():
        end_of_package_name = component.base_package.rpartition("-")[2]  # `nvrtc` of nvidia-cuda-nvrtc
        if mentioned_names & {end_of_package_name, *map(str.lower, component.libraries)}:
            used.add(name)
    return used


def _bare_name(word: str) -> str:
    """Return `nvrtc` for each of `libnvrtc`, `nvrtc64_120_0` and `cuda_nvrtc`."""
    return _DLL_VERSION_SUFFIX.sub("", word).removeprefix("lib").removeprefix("cuda_")
