"""Serve a folder as a plain file server does, read its pages as an installer does, and install from it for real."""

import functools
import hashlib
import html.parser
import http.server
import os
import sys
import urllib.parse
from pathlib import Path

from uv import find_uv_bin

from tests.support.kit import run_captured


def serve_folder(serve, folder, requests=None):
    """Serve a folder through the fixture `serve`, and return its address. `requests` gets each requested path."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            if requests is not None:
                requests.append(urllib.parse.unquote(self.path))

    return "http://" + serve(functools.partial(Handler, directory=str(Path(folder).absolute())))


def read_links(page):
    """Return the attributes of each link in an HTML file, by the link's text."""
    links = {}

    class Parser(html.parser.HTMLParser):
        attributes = None

        def handle_starttag(self, tag, attrs):
            self.attributes = dict(attrs) if tag == "a" else None

        def handle_data(self, data):
            if self.attributes:
                links[data] = self.attributes
            self.attributes = None

    Parser().feed(Path(page).read_text("utf-8"))
    return links


def list_sound_wheels(site):
    """Follow every link of a folder's indexes, assert that each file has its hash, and return the wheels' names."""
    names = set()
    for root_page in Path(site).glob("*/index.html"):
        for project in read_links(root_page).values():
            folder = root_page.parent / project["href"]
            for name, link in read_links(folder / "index.html").items():
                address, _, fragment = link["href"].partition("#")
                path = folder / urllib.parse.unquote(address)
                if name.endswith(".whl"):
                    assert fragment == hash_fragment(path)
                    assert link["data-core-metadata"] == hash_fragment(f"{path}.metadata")
                    names.add(name)
    return names


def hash_fragment(path):
    """Return a file's hash as an index writes it."""
    return "sha256=" + hashlib.sha256(Path(path).read_bytes()).hexdigest()


def read_all_files(folder):
    """Return the content of each file under a folder, by its path."""
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def installer_variables(**variables):
    """Return an environment in which pip and uv have no settings but these."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "UV_"))}
    quiet = {"PIP_CONFIG_FILE": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_CACHE_DIR": "1"}
    return inherited | quiet | {"UV_NO_CONFIG": "1", "UV_NO_CACHE": "1"} | variables


def run_installer(installer, target, *arguments, **variables):
    """Install into a folder with the real `pip` or `uv`, and return the `CompletedProcess`."""
    commands = {
        "pip": [sys.executable, "-m", "pip", "install", "--no-compile"],
        "uv": [find_uv_bin(), "pip", "install", "--python", sys.executable],
    }
    return run_captured(*commands[installer], "--target", target, *arguments, env=installer_variables(**variables))


def list_installed(target):
    """Return what is installed in a folder, as sorted names such as `demo-1.0+cu128`."""
    return sorted(path.name.removesuffix(".dist-info") for path in Path(target).glob("*.dist-info"))
