"""Put parts of a result into the words that the text and Markdown reports share. Each format lays them out itself.

A CUDA major is 12 or 13, say. A wrapper is the small library that `cuwheel wrap` adds, which opens CUDA's libraries at
the first call. An enumerator is one named value of a C enum. To slim a wheel is to make its GPU code smaller. PTX is
portable GPU code that the driver compiles. A wheel's `requires` is what its binaries need, whatever it declares.

A `Wrapping` describes one library that `cuwheel wrap` added, and a `Forwarder` one that only leads to another. A `Node`
is a library in the dependency tree, and a `Mapped` is one that a real process had loaded. `System` is the Python
environment that `doctor` looked at.
"""

from collections.abc import Iterable, Iterator, Sequence

from cuwheel import __version__
from cuwheel.catalog import releases
from cuwheel.results import Forwarder, Mapped, Node, Requires, System, Torch, TorchRange, WheelResult, Wrapping
from cuwheel.util.sizes import format_size
from cuwheel.util.text import list_first_few

_MOST_REMOVED_ENUMERATORS = 30  # the maintainer has to search the sources for each, so many are listed


def list_needs(wheel: WheelResult) -> list[tuple[str, str]]:
    """Return what a wheel needs of a user's machine, as pairs such as ("driver", "535 or later")."""
    needs = {}
    if requires := wheel.requires:
        if cuda := _describe_needed_cuda(requires):
            needs["CUDA"] = cuda
        if requires.driver:
            needs["driver"] = f"{requires.driver} or later"
        if requires.gpus:
            needs["GPUs"] = ", ".join(requires.gpus)
        if requires.packages:  # the oldest release of each dependency that has all the symbols which the wheel uses
            needs["lowest"] = ", ".join(f"{name} {version}" for name, version in requires.packages.items())
        if requires.system:
            needs["system"] = ", ".join(requires.system)
        if requires.torch:
            needs["torch"] = _describe_torch_range(requires.torch)
    if wheel.torch:  # the build knows more than the symbols show
        needs["torch"] = _describe_torch(wheel.torch)
    return list(needs.items())


def _describe_needed_cuda(requires: Requires) -> str:
    """Return which CUDA versions a wheel works with, or an empty string if nothing is known."""
    if len(requires.majors) > 1:
        text = f"{_join_with_or(requires.majors)}, chosen at the first call"
        if requires.built_with:
            text += f" (built with {requires.built_with})"
        return text
    if requires.cuda:
        text = f"{requires.cuda} or a later {requires.cuda.partition('.')[0]}.x"
        if requires.built_with and requires.runs_on_older_minor:
            text += f" (built with {requires.built_with}, and uses no newer symbol)"
        elif requires.built_with:
            text += f" (built with {requires.built_with})"
        return text
    if requires.majors:
        major = requires.majors[0]
        return f"{major}, whose libraries the extra cu{major} installs"
    if requires.built_with:
        return f"built with {requires.built_with}; the oldest that works was not worked out"
    return ""


def _describe_torch_range(found: TorchRange) -> str:
    """Return which releases of torch have the symbols that a wheel imports, and whether it is on the stable ABI."""
    if found.oldest is None:
        text = "releases unknown"
    elif found.stable_abi:
        text = f"{found.oldest} or later"
    elif found.oldest == found.newest:
        text = found.oldest
    else:
        text = f"{found.oldest} to {found.newest}"
    text += ", on the stable ABI" if found.stable_abi else ", on the C++ interface and not the stable ABI"
    if found.fails:
        text += f"; not {', '.join(found.fails)}"
    untried = {"older": found.older_untried, "newer": found.newer_untried}
    if any(untried.values()):
        text += f"; some {' and '.join(side for side in untried if untried[side])} releases were not tried"
    return text


def _describe_torch(torch: Torch) -> str:
    """Return what a wheel requires of torch, and the torch that it was built against."""
    device = f"CUDA {torch.cuda}" if torch.cuda else "CPU"
    build_facts = [device]
    if torch.cxx11_abi:
        build_facts.append("C++11 ABI")
    elif torch.cxx11_abi is not None:
        build_facts.append("pre-C++11 ABI")
    interface = "the stable ABI" if torch.stable_abi else "the C++ interface"
    text = f"{torch.requirement}, as it uses {interface} of {torch.version} ({', '.join(build_facts)})"
    if torch.index:
        text += f"; users install that build with --index-url {torch.index}"
    return text


def slimmed_or_not_slimmed(wheel: WheelResult) -> str:
    """Return the heading for the lines of `describe_slimming`."""
    if wheel.slimming and wheel.slimming.bytes_after == wheel.slimming.bytes_before:
        return "not slimmed"
    return "slimmed"


def describe_slimming(wheel: WheelResult) -> list[str]:
    """Return what `slim` saved, whom the wheel no longer serves, and what more could be saved."""
    slimming = wheel.slimming
    if slimming is None:
        return []
    lines = []
    if slimming.bytes_after != slimming.bytes_before:
        lines.append(f"from {format_size(slimming.bytes_before)} to {format_size(slimming.bytes_after)}")
    if slimming.driver:
        lines.append(f"it now needs driver {slimming.driver} or later")
    lines += _describe_gpus_served_worse(lost=slimming.lost_gpus, left_with_ptx=slimming.jit_gpus)
    if slimming.possible_saving:
        saving = format_size(slimming.possible_saving)
        lines.append(f"--driver {releases.zstd_floor()} would allow Zstandard, which saves about {saving}")
    return lines + [f"left alone: {reason}" for reason in slimming.left_alone]


def describe_wrapping(wheel: WheelResult) -> list[str]:
    """Return lines on what `cuwheel wrap` did to make a wheel work with the libraries of several CUDA majors."""
    lines: list[str] = []
    for wrapping in wheel.wrapping or ():
        lines += _describe_wrapper(wrapping)
    for redundant in wheel.redundant or ():  # a build for one major, which another build in the wheel now serves too
        lines.append(f"{redundant.binary} is now redundant: {redundant.replaced_by} can replace it")
    # "Collapsing" replaces such builds by forwarders. Its `kept` has those that are still needed.
    if wheel.collapsing:
        lines += [f"{build} stays: {reason}" for build, reason in wheel.collapsing.kept.items()]
        lines += map(_describe_forwarder, wheel.collapsing.forwarders)
    return lines


def _describe_gpus_served_worse(lost: Sequence[str], left_with_ptx: Sequence[str]) -> list[str]:
    """Return a phrase for the GPUs on which an edited binary no longer runs, and one for those without machine code."""
    phrases = []
    if lost:
        phrases.append(f"it no longer runs on {', '.join(lost)}")
    if left_with_ptx:
        phrases.append(f"the driver must now compile its PTX on {', '.join(left_with_ptx)}")
    return phrases


def _describe_forwarder(forwarder: Forwarder) -> str:
    """Return a line on where a library now leads, and whom that serves worse."""
    parts = [f"{forwarder.binary} forwards to {forwarder.target}"]
    parts += _describe_gpus_served_worse(lost=forwarder.lost_gpus, left_with_ptx=forwarder.jit_gpus)
    if forwarder.driver:
        parts.append(f"some of its users now need driver {forwarder.driver} or later")
    return "; ".join(parts)


def _describe_wrapper(wrapping: Wrapping) -> Iterator[str]:
    """Yield lines on the majors that a wrapper serves and refuses, and on enumerators that another major lacks."""
    if wrapping.libraries:
        libraries = ", ".join(wrapping.libraries)
        if wrapping.built_for:
            libraries += f", built for CUDA {wrapping.built_for}"
        yield f"{libraries}: works with the libraries of CUDA {_join_with_or(wrapping.majors)}"
    if wrapping.cudart:  # a sentence on how the binaries get the CUDA runtime
        yield wrapping.cudart
    for major, reasons in wrapping.refused.items():
        yield f"not CUDA {major}: {list_first_few(reasons)}"
    for major, enumerators in wrapping.removed_enumerators.items():
        is_newer_than_build = int(major) > (wrapping.built_for or 0)
        if is_newer_than_build:
            names = list_first_few(enumerators, _MOST_REMOVED_ENUMERATORS)
            yield f"CUDA {major} removed enumerators, whose use a binary does not show: {names}"
        else:
            examples = list_first_few(enumerators)
            yield f"CUDA {major} lacks newer enumerators, whose use a binary does not show: {examples}"


def _join_with_or(majors: Sequence[int]) -> str:
    """Return `11, 12 or 13`."""
    words = [str(major) for major in majors]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} or {words[-1]}"


def list_system_facts(system: System) -> list[tuple[str, str]]:
    """Return the environment that `cuwheel doctor` looked at, as pairs of a name and a value."""
    return [
        ("cuwheel", __version__),
        ("Python", system.python),
        ("platform", system.platform),
        *system.variables.items(),
        *system.packages.items(),
    ]


def draw_tree(roots: Iterable[Node]) -> list[str]:
    """Return the lines of a dependency tree, indented by depth.

    A binary of the wheel that loads nothing is left out at the top level, where there may be hundreds.
    """
    lines: list[str] = []
    for root in roots:
        if root.needs or root.origin != "this wheel":
            lines += _draw_node(root, indent="")
    return lines


def _draw_node(node: Node, indent: str) -> Iterator[str]:
    details = ", ".join(filter(None, (node.origin, node.how)))  # who provides it, and how the loader finds it
    yield f"{indent}{node.name} ({details})"
    for needed in node.needs:
        yield from _draw_node(needed, indent + "  ")


def describe_origin(library: Mapped) -> str:
    """Return where a library that a real process loaded is from: a package and its version, or somewhere else."""
    if library.package:
        return f"{library.package} {library.version}"
    if library.version:
        return f"{library.version}, outside the environment"
    return "outside the environment"


def describe_kept_wheel(path: str) -> str:
    """Return the line that says where to find a wheel that was built and not finished."""
    return f"the wheel is kept as it was built: {path}"
