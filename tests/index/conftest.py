"""The fixtures that the tests of `cuwheel index` share. That command writes a static package index for some wheels."""

import pytest

from cuwheel.config import Settings
from cuwheel.index import index
from tests.support.browser import start_browser
from tests.support.labelled_wheels import write_torch_grid


@pytest.fixture(scope="package")
def browser(tmp_path_factory):
    """Return a headless Chromium that can reach nothing but this process's servers."""
    with start_browser(tmp_path_factory.mktemp("profile")) as started:
        yield started


@pytest.fixture(scope="package")
def torch_grid(tmp_path_factory):
    """Return a folder with a project's wheels for several torches and CUDAs in `dist`, and their index in `site`."""
    folder = tmp_path_factory.mktemp("grid")
    write_torch_grid(folder / "dist")
    index([folder / "dist"], folder / "site", Settings(no_index=True, cache_dir=str(folder / "cache")))
    return folder
