"""Make the pages that installers read: a PEP 503 index for each label, and one page for --find-links.

A label is the local part of a wheel's version. A wheel's `project_folder` is LABEL/PROJECT, or simple/PROJECT if it has
no label. Every link within the index is relative, so its folder can be served from any address.
"""

import html
import posixpath
import urllib.parse
from collections.abc import Iterable, Sequence

from cuwheel.listed.manifest import FOLDER_WITHOUT_LABEL, ListedWheel

FIND_LINKS_PAGE = "find-links.html"
GENERATOR_MARK = '<meta name="generator" content="cuwheel">'  # a page without it is not cuwheel's to replace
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
    """Return each page's text by its path. A project's page comes before the page that leads to it.

    `emptied_folders` are project folders that get a page even if they have no wheel.
    """
    links_by_folder: dict[str, list[str]] = {folder: [] for folder in emptied_folders}
    for wheel in wheels:
        links_by_folder.setdefault(wheel.project_folder, []).append(_link_wheel(wheel, wheel.project_folder))

    pages = {}
    links_by_index: dict[str, list[str]] = {FOLDER_WITHOUT_LABEL: []}
    for folder, links in sorted(links_by_folder.items()):
        index_folder, project = folder.split("/")
        pages[f"{folder}/index.html"] = _format_page(f"Links for {project}", links)
        project_links = links_by_index.setdefault(index_folder, [])
        if links:
            project_links.append(_format_link(project, {"href": f"{project}/"}))
    for index_folder, links in links_by_index.items():
        pages[f"{index_folder}/index.html"] = _format_page("Simple index", links)
    pages[FIND_LINKS_PAGE] = _format_page("All wheels", [_link_wheel(wheel) for wheel in wheels])
    return pages


def _link_wheel(wheel: ListedWheel, page_folder: str = "") -> str:
    address = wheel.url or urllib.parse.quote(wheel.path.removeprefix(posixpath.join(page_folder, "")))
    attributes = {"href": f"{address}#sha256={wheel.sha256}"}
    if wheel.requires_python:
        attributes["data-requires-python"] = wheel.requires_python
    if wheel.metadata_sha256:
        attributes["data-core-metadata"] = f"sha256={wheel.metadata_sha256}"  # PEP 714
        attributes["data-dist-info-metadata"] = f"sha256={wheel.metadata_sha256}"  # PEP 658, for older installers
    if wheel.yanked is not None:
        attributes["data-yanked"] = wheel.yanked
    return _format_link(wheel.filename, attributes)


def _format_link(text: str, attributes: dict[str, str]) -> str:
    pairs = " ".join(f'{name}="{html.escape(value)}"' for name, value in attributes.items())
    return f"<a {pairs}>{html.escape(text)}</a><br>\n"


def _format_page(title: str, links: Iterable[str]) -> str:
    return _PAGE.format(mark=GENERATOR_MARK, title=html.escape(title), links="".join(links))
