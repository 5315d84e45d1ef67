"""Tell which of NVIDIA's packages a wheel has only because torch needs them.

torch is responsible for their versions and search paths. Trying old releases of them would download gigabytes, and the
wheel's maintainer should not have to edit the wheel for a library that it does not use.

A "component" is a part of CUDA that NVIDIA publishes as one package, such as cuBLAS. A "wrapper" is a library from
`cuwheel wrap` that opens one of NVIDIA's libraries at the first call.

A wheel's `listing` has its name, version, requirements and file names.
"""

from collections.abc import Collection

from cuwheel.catalog import libraries, torch, wrapping
from cuwheel.wheel.facts import WheelFacts


def find_packages(wheel: WheelFacts, installed: Collection[str]) -> set[str]:
    """Return the NVIDIA packages among `installed` that the wheel does not use itself, if torch is installed."""
    if torch.PACKAGE not in installed or wheel.listing.name == torch.PACKAGE:
        return set()
    used = _find_used_components(wheel)
    components = {package: libraries.component_of(package) for package in installed}
    return {package for package, component in components.items() if component and component.name not in used}


def _find_used_components(wheel: WheelFacts) -> set[str]:
    """Return the names of the components that the wheel links or opens, and of the components that they need."""
    known_libraries = map(libraries.identify, _list_library_names(wheel))
    direct = {library.component for library in known_libraries if library}
    names = {component.name for component in direct}
    for component in direct:
        for other in libraries.components().values():
            if any(map(component.needs_at_run_time, other.libraries)):
                names.add(other.name)
    # `with_needs` adds the components that these link.
    return wrapping.with_needs(names)


def _list_library_names(wheel: WheelFacts) -> list[str]:
    """Return every name in the wheel's binaries and Python code that may be that of a library which it loads."""
    names: list[str] = []
    wrapper_members = {wrapped.wrapper for wrapped in wheel.wrapped}
    for member, binary in wheel.binaries.items():
        if member not in wrapper_members:  # for a wrapper, `wheel.wrapped` says what it opens
            names += (*binary.all_needs, *binary.mentions)  # `mentions`: library names among its strings
    for wrapped in wheel.wrapped:
        if wrapped.opened:  # false for the CUDA runtime, which is built into the wrapper, and for the driver
            names += wrapped.sonames_by_major.values()
    # `script` is an outline of the wheel's Python code. Its steps name what the code imports and opens.
    for step in (*wheel.script.steps, *wheel.script.function_steps):
        names += step.names
    return names
