"""Make the pages that installers read: a PEP 503 index for each label, and one page for --find-links.

A label is the local part of a wheel's version. A wheel's `project_folder` is LABEL/PROJECT, or simple/PROJECT if it has
no label. Every link within the index is relative, so its folder can be served from any address.
"""

import html
import urllib.parse
from collections.abc import Iterable, Sequence

from cuwheel.listed.manifest import FOLDER_WITHOUT_LABEL, ListedWheel
from cuwheel.listed.variant_json import VariantJson, join_variant_json, parse_variant_json

FIND_LINKS_PAGE = "find-links.html"
GENERATOR_MARK = '<meta name="generator" content="cuwheel">'  # a page without it is not cuwheel's to replace
PROJECT_TITLE = "Links for"
_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
{mark}
<meta name="pypi:repository-version" content="1.0">
<title>{title}</title>
</head>
<body>
{links}</body>
</html>
"""


def make_simple_pages(wheels: Sequence[ListedWheel], emptied_folders: Iterable[str] = ()) -> dict[str, str]:
    """Return each page's text by its path. A page comes after those that it leads to.

    `emptied_folders` are project folders that get a page even if they have no wheel.
    """
    links_by_folder: dict[str, list[str]] = {folder: [] for folder in emptied_folders}
    for wheel in wheels:
        links_by_folder.setdefault(wheel.project_folder, []).append(link_wheel(wheel, wheel.project_folder))

    pages = _make_variants_files(wheels)
    for path in pages:
        folder, _, filename = path.rpartition("/")
        links_by_folder[folder].append(_format_link(filename, {"href": urllib.parse.quote(filename)}))

    links_by_index: dict[str, list[str]] = {FOLDER_WITHOUT_LABEL: []}
    for folder, links in sorted(links_by_folder.items()):
        index_folder, project = folder.split("/")
        pages[f"{folder}/index.html"] = _format_page(f"{PROJECT_TITLE} {project}", links)
        project_links = links_by_index.setdefault(index_folder, [])
        if links:
            project_links.append(_format_link(project, {"href": f"{project}/"}))
    for index_folder, links in links_by_index.items():
        pages[f"{index_folder}/index.html"] = _format_page("Simple index", links)
    pages[FIND_LINKS_PAGE] = _format_page("All wheels", [link_wheel(wheel) for wheel in wheels if not wheel.variant_of])
    return pages


def link_wheel(wheel: ListedWheel, page_folder: str = "") -> str:
    """Return the link to a wheel, for a page in the index's own folder or in the wheel's project folder."""
    attributes = {"href": wheel.address.removeprefix(f"{page_folder}/")}
    if wheel.requires_python:
        attributes["data-requires-python"] = wheel.requires_python
    if wheel.metadata_sha256:
        attributes["data-core-metadata"] = f"sha256={wheel.metadata_sha256}"  # PEP 714
        attributes["data-dist-info-metadata"] = f"sha256={wheel.metadata_sha256}"  # PEP 658, for older installers
    if wheel.yanked is not None:
        attributes["data-yanked"] = wheel.yanked
    return _format_link(wheel.filename, attributes)


def _make_variants_files(wheels: Iterable[ListedWheel]) -> dict[str, str]:
    """Return the text of PEP 825's file for each version that has variants, by its path in the index."""
    documents_by_path: dict[str, list[VariantJson]] = {}
    for wheel in wheels:
        if wheel.variant_json:
            filename = f"{wheel.name.name.replace('-', '_')}-{wheel.name.version}-variants.json"
            documents = documents_by_path.setdefault(f"{wheel.project_folder}/{filename}", [])
            documents.append(parse_variant_json(wheel.variant_json))
    return {path: join_variant_json(documents).format() for path, documents in documents_by_path.items()}


def _format_link(text: str, attributes: dict[str, str]) -> str:
    pairs = " ".join(f'{name}="{html.escape(value)}"' for name, value in attributes.items())
    return f"<a {pairs}>{html.escape(text)}</a>"


def _format_page(title: str, links: Iterable[str]) -> str:
    lines = "".join(f"{link}<br>\n" for link in links)
    return _PAGE.format(mark=GENERATOR_MARK, title=html.escape(title), links=lines)
