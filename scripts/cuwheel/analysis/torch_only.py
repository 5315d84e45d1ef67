"""Tell which of NVIDIA's packages a wheel has only because torch needs them.

Their versions and search paths are torch's affair. Trying old releases of them would download gigabytes, and whatever
came of it, the wheel's maintainer should not edit the wheel for a library that it does not use.
"""

from collections.abc import Collection

from cuwheel.catalog import libraries, torch, wrapping
from cuwheel.importscan import script
from cuwheel.wheel.facts import WheelFacts


def packages(wheel: WheelFacts, installed: Collection[str]) -> set[str]:
    """Return those of the `installed` packages that are NVIDIA's and that the wheel has no use for, beside torch."""
    if torch.PACKAGE not in installed or wheel.listing.name == torch.PACKAGE:
        return set()
    used = _used_components(wheel)
    components = {name: libraries.component_of(name) for name in installed}
    return {name for name, component in components.items() if component and component.name not in used}


def _used_components(wheel: WheelFacts) -> set[str]:
    """Return the components that the wheel links or opens, and those that they do."""
    wrappers = {wrapped.wrapper for wrapped in wheel.wrapped}  # their record says what they open
    binaries = [binary for member, binary in wheel.binaries.items() if member not in wrappers]
    names = [name for binary in binaries for name in (*binary.all_needs, *binary.mentions)]
    names += [name for wrapped in wheel.wrapped if wrapped.opened for name in wrapped.spans.values()]
    later = script.flatten(step for steps in wheel.script.functions.values() for step in steps)
    names += [name for step in (*wheel.script.steps, *later) for name in step.names]
    used = {library.component for library in map(libraries.identify, names) if library}
    opened = {
        other.name
        for component in used
        for other in libraries.components().values()
        if any(map(component.needs_at_run_time, other.libraries))
    }
    return wrapping.with_needs({component.name for component in used} | opened)
