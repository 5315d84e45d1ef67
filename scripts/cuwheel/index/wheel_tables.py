"""Describe an index's wheels in words, and as the HTML tables of the page for people. The tables need no script.

A `ListedWheel` is a wheel's record in the index, and its `needs` say what it needs of a machine.
"""

import html
import itertools
from collections.abc import Sequence

from cuwheel.catalog import gpus
from cuwheel.index.simple_pages import link_wheel
from cuwheel.listed import offers
from cuwheel.listed.manifest import ListedWheel, MachineNeeds
from cuwheel.util.sizes import format_size
from cuwheel.util.text import count_with_noun

_TITLES = ("System", "Python", "torch", "CUDA", "GPUs", "Driver", "Size", "Tested on")


def describe_wheel(wheel: ListedWheel) -> dict[str, str]:
    """Return what users want to know of a wheel, by the titles of the table. What does not apply is empty."""
    systems, pythons = offers.find_systems_and_pythons(wheel)
    system = ", ".join(systems) or wheel.name.platform
    if wheel.name.platform == "any":
        system = "any"
    elif glibc := offers.find_glibc(wheel):
        system += f", glibc 2.{glibc}+"
    needs = wheel.needs
    texts = [
        system,
        _describe_pythons(pythons) or wheel.name.python,
        _describe_range(offers.find_torches(needs.torch) or (), offers.TORCH_MINORS),
        _describe_cuda(needs),
        _describe_gpus(needs),
        _describe_driver(needs),
        format_size(wheel.size),
        ", ".join(dict.fromkeys(test.gpu for test in wheel.tested_on)),
    ]
    return dict(zip(_TITLES, texts, strict=True))


def format_tables(wheels: Sequence[ListedWheel]) -> str:
    """Return a table for each version of each project, folded but for the current one. `wheels` are sorted."""
    projects = [list(group) for _name, group in itertools.groupby(wheels, key=lambda wheel: wheel.name.name)]
    parts = []
    for project_wheels in projects:
        name = project_wheels[0].name.name
        if len(projects) > 1:
            summary = html.escape(project_wheels[-1].summary)
            parts.append(f'<h3>{html.escape(name)}</h3>\n<p class="note">{summary}</p>')
        versions = itertools.groupby(reversed(project_wheels), key=lambda wheel: wheel.name.version.public)
        finals = [wheel for wheel in project_wheels if not wheel.name.version.is_prerelease and wheel.yanked is None]
        current = (finals or project_wheels)[-1].name.version.public
        for version, version_wheels in versions:
            parts.append(_format_table(f"{name} {version}", list(version_wheels), is_open=version == current))
    return "\n".join(parts) or "<p>This index lists no wheel yet.</p>"


def _format_table(heading: str, wheels: Sequence[ListedWheel], *, is_open: bool) -> str:
    descriptions = [describe_wheel(wheel) for wheel in wheels]
    titles = [title for title in _TITLES if any(description[title] for description in descriptions)]
    header_cells = "".join(f"<th>{title}</th>" for title in ("Wheel", *titles))
    lines = [
        "<details open>" if is_open else "<details>",
        f"<summary>{html.escape(heading)} <span>{count_with_noun(len(wheels), 'wheel')}</span></summary>",
        f"<table>\n<thead><tr>{header_cells}</tr></thead>\n<tbody>",
    ]
    for wheel, description in zip(wheels, descriptions, strict=True):
        row_tag = "<tr>" if wheel.yanked is None else '<tr class="yanked">'
        cells = "".join(f'<td data-title="{title}">{html.escape(description[title])}</td>' for title in titles)
        lines.append(f"{row_tag}<td>{_format_name(wheel)}</td>{cells}</tr>")
    lines.append("</tbody>\n</table>\n</details>")
    return "\n".join(lines)


def _format_name(wheel: ListedWheel) -> str:
    """Return the first cell of a wheel's row: its link, its index, and why it is yanked."""
    folder = html.escape(wheel.index_folder)
    text = f'{link_wheel(wheel)}<small>index: <a href="{folder}/">{folder}/</a></small>'
    if wheel.yanked is not None:
        reason = f"Yanked: {wheel.yanked}" if wheel.yanked else "Yanked"
        text += f'<small class="reason">{html.escape(reason)}</small>'
    return text


def _describe_pythons(pythons: Sequence[str]) -> str:
    """Return the ordinary Pythons, or else the free-threaded ones, as a range."""
    for is_free_threaded in (False, True):
        candidates = [python for python in offers.PYTHONS if python.endswith("t") == is_free_threaded]
        if supported := [python for python in pythons if python in candidates]:
            return _describe_range(supported, candidates)
    return ""


def _describe_range(versions: Sequence[str], candidates: Sequence[str]) -> str:
    """Return some of the candidate versions as `any`, `2.9+`, `2.9 to 2.11` or `2.9`."""
    if len(versions) == len(candidates):
        return "any"
    if candidates[-1] in versions:
        return f"{versions[0]}+"
    if len(versions) > 1:
        return f"{versions[0]} to {versions[-1]}"
    return "".join(versions)


def _describe_cuda(needs: MachineNeeds) -> str:
    if len(needs.cuda_majors) > 1:
        *older, newest = map(str, needs.cuda_majors)
        return f"{', '.join(older)} or {newest}"
    return needs.cuda or "none found"  # a wheel may still open CUDA's libraries by name


def _describe_gpus(needs: MachineNeeds) -> str:
    """Return a text such as `Ampere (8.0, 8.6), Ada (8.9); compiled at first use for Hopper (9.0)`."""
    if not needs.cuda:
        return ""
    if needs.gpus is None:
        return "it has no kernels of its own" if needs.from_binaries else "not known"
    texts = [_name_generations([arch for arch in needs.gpus if arch not in needs.jit_gpus])]
    if needs.jit_gpus:
        texts.append(f"compiled at first use for {_name_generations(needs.jit_gpus)}")
    return "; ".join(filter(None, texts)) or "none of the common ones"


def _name_generations(archs: Sequence[str]) -> str:
    capabilities_by_name: dict[str, list[str]] = {}
    for gpu in map(gpus.parse, archs):
        capabilities_by_name.setdefault(gpu.name, []).append(f"{gpu.sm // 10}.{gpu.sm % 10}")
    return ", ".join(f"{name} ({', '.join(capabilities)})" for name, capabilities in capabilities_by_name.items())


def _describe_driver(needs: MachineNeeds) -> str:
    """Return the oldest driver with which it runs on some GPU."""
    oldest = min((needs.gpus or {}).values(), default=needs.driver)
    return f"{oldest}+" if oldest else ""
