"""Install from an index with the real pip and the real uv, over loopback.

`cuwheel index` writes the index. A label is the local part of a version, such as `cu126`. `run_installer` installs into
the folder that it is given, and `list_installed` names the packages there.

Among the fixtures, `offline` runs a command line with an empty cache and no package index. `serve` starts an HTTP
server on loopback.
"""

import pytest

from tests.support.kit import write_wheel
from tests.support.static_sites import list_installed, read_links, run_installer, serve_folder

each_installer = pytest.mark.parametrize("installer", ["pip", "uv"])


@each_installer
def test_each_label_is_an_index_and_its_metadata_is_read_first(offline, serve, installer):
    for version in ("1.0", "1.0+cu126", "1.0+cu130"):
        write_wheel("dist", "demo", version)
    requests = []
    address = serve_folder(serve, "site", requests)

    assert offline("index", "dist", "-o", "site").json["index"]["indexes"] == ["cu126", "cu130", "simple"]
    run_installer(installer, "labelled", "demo", "--index-url", f"{address}/cu126")
    run_installer(installer, "plain", "demo", "--index-url", f"{address}/simple")

    assert list_installed("labelled") == ["demo-1.0+cu126"]
    assert list_installed("plain") == ["demo-1.0"]
    assert "/cu126/demo/demo-1.0+cu126-py3-none-linux_x86_64.whl.metadata" in requests


@each_installer
def test_the_find_links_page_leads_to_wheels_that_lie_elsewhere(offline, serve, tmp_path, installer):
    for version in ("1.0+cu126", "1.0+cu130"):
        write_wheel("dist", "demo", version)

    offline("index", "dist", "-o", "site", "--base-url", serve_folder(serve, "dist"))
    page = serve_folder(serve, "site") + "/find-links.html"
    run_installer(installer, "target", "demo==1.0+cu126", "--no-index", "--find-links", page)

    assert list_installed("target") == ["demo-1.0+cu126"]
    assert list(tmp_path.glob("site/**/*.whl*")) == []
    assert [link.keys() for link in read_links("site/find-links.html").values()] == [{"href"}, {"href"}]


@each_installer
def test_a_yanked_wheel_is_taken_only_when_it_is_pinned(offline, serve, installer):
    for version in ("1.0", "2.0"):
        write_wheel("dist", "demo", version)
    offline("index", "dist", "-o", "site")
    address = serve_folder(serve, "site") + "/simple"

    offline("index", "-o", "site", "--yank", "demo==2.0", "--yank-reason", 'wrong on "A100" <sorry>')
    run_installer(installer, "newest", "demo", "--index-url", address)
    pinned = run_installer(installer, "pinned", "demo==2.0", "--index-url", address)

    assert list_installed("newest") == ["demo-1.0"]
    assert list_installed("pinned") == ["demo-2.0"]
    assert 'wrong on "A100" <sorry>' in pinned.stderr
