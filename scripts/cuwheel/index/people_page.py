"""Make index.html, the page on which a user describes a machine and gets the command that installs the right wheel.

The page is one file that loads nothing. Its HTML, CSS and JavaScript are put together from the folder `page`. An
`Offer` is a wheel with the systems, Pythons and torches that it is for, and the page's script chooses among those.
"""

import base64
import hashlib
import html
import json
import string
from collections.abc import Iterable, Sequence
from importlib import resources
from typing import Any

from cuwheel.catalog import releases, torch
from cuwheel.catalog.gpus import Gpu, gpu_for_product_name
from cuwheel.catalog.versions import version_tuple
from cuwheel.index.simple_pages import GENERATOR_MARK
from cuwheel.index.wheel_tables import describe_wheel, format_tables
from cuwheel.listed.choice import NO_CUDA, list_recorded_gpus
from cuwheel.listed.manifest import ListedWheel
from cuwheel.listed.offers import PYTHONS, SYSTEMS, TORCH_MINORS, Offer, rank_wheel_offers
from cuwheel.util import serialize

_SCRIPT_FILES = ("choice.js", "pasted.js", "form.js")
_USUAL_PYTHON = "3.12"  # what the form starts with
_NEWEST_RELEASED_PYTHON = (3, 15)  # a newer one is offered only if a wheel is built for it, or the user pastes it
_WELL_KNOWN_CARDS = (
    *("P100", "V100", "T4", "A100", "A10", "L4", "H100", "B200", "B300", "GB10"),
    *("GTX 980", "GTX 1080", "RTX 2080", "RTX 3090", "RTX 4090", "RTX 5090"),
)
_Options = list[tuple[str, str]]  # the value and the text of each entry of a list in the form


def make_people_page(wheels: Sequence[ListedWheel], *, torch_index_url: str) -> str:
    """Return the page's text. Users are sent to `torch_index_url` for a build of torch that PyPI lacks."""
    shown = [wheel for wheel in wheels if not wheel.variant_of]
    names = {wheel.name.name for wheel in shown}
    title = "Python wheels"
    summary = ""
    if len(names) == 1:
        title = f"Install {shown[0].name.name}"
        summary = shown[-1].summary
    data = {"projects": _describe_projects(shown), "tables": _make_tables(shown, torch_index_url)}
    style = "\n" + _read_part("page.css")
    script = "\n".join(['\n"use strict";', *map(_read_part, _SCRIPT_FILES)])
    return string.Template(_read_part("page.html")).substitute(
        generator_mark=GENERATOR_MARK,
        title=html.escape(title),
        summary=html.escape(summary),
        style=style,
        style_hash=_hash_for_policy(style),
        tables=format_tables(shown),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),  # so that no text can end the element
        script=script,
        script_hash=_hash_for_policy(script),
    )


def _read_part(name: str) -> str:
    return (resources.files("cuwheel.index") / "page" / name).read_text("utf-8")


def _hash_for_policy(text: str) -> str:
    """Return the hash by which a Content Security Policy allows one inline script or style."""
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _make_tables(wheels: Iterable[ListedWheel], torch_index_url: str) -> dict[str, Any]:
    """Return what the script needs of cuwheel's catalog."""
    majors = sorted({major for wheel in wheels for major in wheel.needs.cuda_majors})
    return {
        "gpus": [{"arch": gpu.arch, "products": gpu.products} for gpu in list_recorded_gpus()],
        "oldest_driver_by_major": {major: releases.major_floor(major) for major in majors},
        "torch": serialize.dump(torch.known_releases()),
        "torch_index_url": torch_index_url.rstrip("/"),
    }


def _describe_projects(wheels: Sequence[ListedWheel]) -> list[dict[str, Any]]:
    """Return each project's offers, and the lists of its form."""
    by_filename = {wheel.filename: wheel for wheel in wheels}
    offers_by_project: dict[str, list[Offer]] = {}
    for offer in rank_wheel_offers(wheels):
        if offer.systems:
            offers_by_project.setdefault(offer.project, []).append(offer)

    projects = []
    for name, offers in sorted(offers_by_project.items()):
        # The offers are in the order of their `rank`, the best first.
        best_pythons = [python for offer in offers if offer.rank == offers[0].rank for python in offer.pythons]
        project = {
            "name": name,
            "systems": [system for system in SYSTEMS if any(system in offer.systems for offer in offers)],
            "default_python": _USUAL_PYTHON if _USUAL_PYTHON in best_pythons else best_pythons[0],
            "uses_torch": any(offer.torches is not None for offer in offers),
            "options": _list_options(offers),
            "offers": [serialize.dump(offer) | {"facts": _list_facts(by_filename[offer.filename])} for offer in offers],
        }
        projects.append(project)
    return projects


def _list_facts(wheel: ListedWheel) -> list[tuple[str, str]]:
    """Return the titles and texts that are shown under the command."""
    facts = describe_wheel(wheel)
    tests = [f"{test.gpu} with driver {test.driver}" if test.driver else test.gpu for test in wheel.tested_on]
    facts["Tested on"] = ", ".join(tests)
    if wheel.needs.cuda and not tests:
        facts["Tested on"] = "no test on a GPU is recorded"
    return [(title, text) for title, text in facts.items() if text]


def _list_options(offers: Sequence[Offer]) -> dict[str, _Options]:
    """Return the entries of each list in the form, by its name. Some may be what no wheel suits."""
    pythons = {python for python in PYTHONS if (3, 9) <= version_tuple(python.rstrip("t")) <= _NEWEST_RELEASED_PYTHON}
    pythons.update(offer.pythons[0] for offer in offers)
    torches = set(torch.known_releases())
    cudas = {offer.needs.cuda for offer in offers if "." in offer.needs.cuda}
    for offer in offers:
        cudas.update(str(major) for major in offer.needs.cuda_majors if not offer.needs.cuda.startswith(f"{major}."))
        if offer.torches and TORCH_MINORS[-1] not in offer.torches:
            torches.add(offer.default_torch)
    if any(offer.torches is not None for offer in offers):
        cudas.update(cuda for builds in torch.known_builds().values() for cuda in builds)
    gpu_options = [(gpu.arch, _name_gpu(gpu)) for gpu in list_recorded_gpus()]
    return {
        "system": _as_options(SYSTEMS),
        "python": _as_options(python for python in PYTHONS if python in pythons),
        "torch": [("", "any"), *_as_options(sorted(torches, key=version_tuple, reverse=True))],
        "cuda": [("", "any"), *_as_options(sorted(cudas, key=version_tuple, reverse=True)), (NO_CUDA, "none")],
        "gpu": [("", "any"), *reversed(gpu_options)],
        "driver": [("", "any"), *_as_options(map(str, reversed(releases.driver_branches())))],
    }


def _name_gpu(gpu: Gpu) -> str:
    """Return a text such as `Ada (8.9): L4, RTX 4090`, since few users know their card's architecture."""
    name = f"{gpu.name} ({gpu.sm // 10}.{gpu.sm % 10})"
    cards = [card for card in _WELL_KNOWN_CARDS if gpu_for_product_name(card) == gpu]
    return f"{name}: {', '.join(cards)}" if cards else name


def _as_options(values: Iterable[str]) -> _Options:
    return [(value, value) for value in values]
