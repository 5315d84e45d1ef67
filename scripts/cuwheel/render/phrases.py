"""Wording that the text and Markdown reports share."""

import re
from collections.abc import Iterable, Iterator, Sequence

from cuwheel import __version__
from cuwheel.results import GridRow, Mapped, Node, Requires, System, Torch, WheelResult
from cuwheel.util.redaction import redact
from cuwheel.util.text import abbreviated

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Names come from the wheel, and must not steer a terminal or a GitHub runner. Nor may any show a password."""
    text = _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), redact(text))
    return re.sub(r"(?m)^(\s*):(?=:)", r"\1: ", text).replace("##[", "## [")


def requirements(requires: Requires) -> Iterator[tuple[str, str]]:
    if len(requires.majors) > 1:
        built = f" (built with {requires.built_with})" if requires.built_with else ""
        yield "CUDA", f"{_either(requires.majors)}, chosen at the first call{built}"
    elif requires.cuda:
        verdict = {True: ", and uses no newer symbol", False: "", None: ""}[requires.runs_on_older_minor]
        built = f" (built with {requires.built_with}{verdict})" if requires.built_with else ""
        yield "CUDA", f"{requires.cuda} or a later {requires.cuda.partition('.')[0]}.x{built}"
    elif requires.majors:
        yield "CUDA", f"{requires.majors[0]}, whose libraries the extra cu{requires.majors[0]} installs"
    elif requires.built_with:
        yield "CUDA", f"built with {requires.built_with}; the oldest that works was not worked out"
    if requires.driver:
        yield "driver", f"{requires.driver} or later"
    if requires.gpus:
        yield "GPUs", ", ".join(requires.gpus)
    if requires.packages:
        yield "lowest", ", ".join(f"{name} {version}" for name, version in requires.packages.items())


def torch(used: Torch) -> str:
    """Return the torch that a wheel was built against, and what the wheel requires of it."""
    facts = [f"CUDA {used.cuda}" if used.cuda else "CPU"]
    if used.cxx11_abi is not None:
        facts.append("C++11 ABI" if used.cxx11_abi else "pre-C++11 ABI")
    interface = "the stable ABI" if used.stable_abi else "the C++ interface"
    text = f"{used.requirement}, as it uses {interface} of {used.version} ({', '.join(facts)})"
    if used.index:
        text += f"; users install that build with --index-url {used.index}"
    return text


def kept(path: str) -> str:
    return f"the wheel is kept as it was built: {path}"


def needs(wheel: WheelResult) -> list[tuple[str, str]]:
    """Return what a wheel needs of a user's machine, by topic."""
    topics = list(requirements(wheel.requires)) if wheel.requires else []
    if wheel.torch:
        topics.append(("torch", torch(wheel.torch)))
    return topics


def _either(majors: Sequence[int]) -> str:
    return " or ".join(filter(None, (", ".join(map(str, majors[:-1])), *map(str, majors[-1:]))))


def wrapping(wheel: WheelResult) -> Iterator[str]:
    for one in wheel.wrapping or ():
        if one.libraries:
            built = f", built for CUDA {one.built_for}" if one.built_for else ""
            yield f"{', '.join(one.libraries)}{built}: works with the libraries of CUDA {_either(one.majors)}"
        yield from filter(None, [one.cudart])
        yield from (f"not CUDA {major}: {abbreviated(reasons)}" for major, reasons in one.refused.items())
        for major, names in one.removed_enumerators.items():
            if int(major) > (one.built_for or 0):
                yield f"CUDA {major} removed enumerators, whose use a binary does not show: {abbreviated(names, 30)}"
            else:
                yield f"CUDA {major} lacks newer enumerators, whose use a binary does not show: {abbreviated(names)}"
    yield from (f"{one.binary} is now redundant: {one.replaced_by} can replace it" for one in wheel.redundant or ())


def system(facts: System) -> Iterator[tuple[str, str]]:
    yield from (
        ("cuwheel", __version__),
        ("Python", facts.python),
        ("platform", facts.platform),
        *facts.variables.items(),
    )
    yield from facts.packages.items()


def tree_lines(nodes: Iterable[Node], indent: str = "") -> Iterator[str]:
    """A binary that loads nothing more is left out at the top level, where there may be hundreds."""
    for node in nodes:
        if indent or node.needs or node.origin != "this wheel":
            yield f"{indent}{node.name} ({', '.join(filter(None, (node.origin, node.how)))})"
            yield from tree_lines(node.needs, indent + "  ")


def compact(grid: list[GridRow]) -> tuple[list[str], list[list[str]]]:
    """The grid's headings and rows, with neighbouring drivers that agree in one column."""
    spans: list[list[str]] = []
    for driver in grid[0].drivers:
        if spans and all(row.drivers[driver] == row.drivers[spans[-1][0]] for row in grid):
            spans[-1].append(driver)
        else:
            spans.append([driver])
    headings = [span[0] if len(span) == 1 else f"{span[0]}-{span[-1]}" for span in spans]
    return ["GPU", *headings], [
        [f"{row.generation} ({row.arch})", *(row.drivers[span[0]] for span in spans)] for row in grid
    ]


def origin(library: Mapped) -> str:
    return (
        f"{library.package} {library.version}"
        if library.package
        else ", ".join(filter(None, (library.version, "outside the environment")))
    )
