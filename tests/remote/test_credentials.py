"""Test that a password in the URL of an index or a mirror is used, and appears in no output and no stored file.

The stored files are the cache, a toolkit lock, which pins a CUDA toolkit's downloads, and the state of `sweep`, which
checks wheels against their newest dependencies. Exit code 2 means bad input.

From the shared fixtures and helpers:
- `cuwheel` runs the command line in this process, and returns its exit code, output and JSON report.
- `serve` starts an HTTP server on loopback. `make_index_handler(links)` is a handler that serves the folder `links` as
  a package index.
- `mirrors.publish_small_toolkit` writes a tiny CUDA 12.6 in the layout of NVIDIA's download server, which is the source
  `redist`.
- `publish_demo` writes the wheel `demo` and its dependencies into `links`.
"""

import base64
import contextlib
import gzip
import os

import pytest

from cuwheel.config import load
from cuwheel.remote.uv import Uv
from tests.support import mirrors
from tests.support.errors import assert_error
from tests.support.indexes import make_index_handler
from tests.support.kit import compile_extension, write_demo_wheel, write_script
from tests.support.releases import publish_demo

PASSWORD = "hunter2-0123456789abcdef"


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CUWHEEL_CACHE_DIR", str(tmp_path / "cache"))


def require_password(handler, failure_status):
    """Return a subclass of a request handler that wants the password. With a `failure_status`, it always sends that."""

    class Guarded(handler):
        def log_message(self, *_):
            pass

        def do_GET(self):  # noqa: N802
            _scheme, _, encoded = (self.headers["Authorization"] or "").partition(" ")
            login = base64.b64decode(encoded).decode()
            with contextlib.suppress(ConnectionError):
                if failure_status:
                    self.send_error(failure_status)
                elif login != f"me:{PASSWORD}":
                    self.send_error(401)
                else:
                    super().do_GET()

    return Guarded


def find_files_with_password(folder):
    """Yield each file that has the password in its path or its content, apart from conda's `repodata` cache."""
    for path in folder.rglob("*"):
        if not path.is_file() or "repodata" in path.parts:
            continue
        content = path.read_bytes()
        if path.suffix == ".gz":
            content = gzip.decompress(content)
        if PASSWORD.encode() in content or PASSWORD in str(path):
            yield path


@pytest.mark.usefixtures("no_pip_settings")
@pytest.mark.parametrize("failure_status", [None, 401, 404])
def test_credentials_reach_no_output_lock_or_cache(cuwheel, serve, links, tmp_path, failure_status):
    """The servers require the password. With a `failure_status`, they refuse every request."""

    def serve_with_password(handler):
        return f"http://me:{PASSWORD}@{serve(require_password(handler, failure_status))}"

    def succeeds(output_format, *arguments):
        """Run a command, assert that it does not print the password, and return whether it succeeded."""
        ran = cuwheel(*arguments, "--verbose", "--format", output_format)
        assert PASSWORD not in ran.out + ran.err
        return ran.code == 0

    publish_demo(links)
    mirror = serve_with_password(mirrors.make_handler(mirrors.publish_small_toolkit(tmp_path / "mirror"), []))
    index = serve_with_password(make_index_handler(links))
    servers_work = failure_status is None

    lock = ("toolkit", "lock", "12.6", "--source", "redist", "--mirror", mirror)
    install = ("toolkit", "install", "--lock", "cuwheel-toolkit.lock", "--mirror", mirror)
    sweep = ("sweep", "demo", "--smoke", "--index-url", f"{index}/simple", "--state", "state.json")
    assert succeeds("json", *lock) == servers_work
    assert succeeds("markdown", *install) == servers_work
    assert succeeds("json", *sweep, "--junit", "junit.xml") == servers_work

    # Neither URL exists. Both have the password in the path and the query too, where tokens and signatures go.
    channel = f"{index}/t/{PASSWORD}/channel"
    signed_links = f"{index}/t/{PASSWORD}/wheels?signature={PASSWORD}"
    wheel = write_demo_wheel("dist", compile_extension(), ["absent"])
    assert not succeeds("markdown", "toolkit", "install", "12.6", "--source", "conda", "--conda-channel", channel)
    assert not succeeds("json", "check", wheel, "--no-index", "--find-links", signed_links)

    assert list(find_files_with_password(tmp_path)) == []


@pytest.mark.quick  # fast, and needs no download, Wine or act
@pytest.mark.usefixtures("only_loopback")
def test_uv_gets_no_password_in_its_arguments_or_files_and_a_build_cannot_print_one(tmp_path, monkeypatch):
    """A script that prints all that it is given stands in for uv, and so for a build that prints its environment."""
    script = (
        '#!/bin/sh\nfor word; do echo "$word"; case $word in --config-file=*) cat "${word#*=}";; esac; done > given'
    )
    write_script(tmp_path / "uv", f"{script}\nenv\n")
    monkeypatch.setattr("cuwheel.remote.uv.find_uv_bin", lambda: str(tmp_path / "uv"))
    url = f"http://me:{PASSWORD}@127.0.0.1:1"
    uv = Uv(load({"index_url": f"{url}/simple", "find_links": [f"{url}/wheels"]}).package_source_options)

    finished = uv.run_for_build("build", env=os.environ, on_line=print)

    assert "_PASSWORD=****" in finished.output
    assert "127.0.0.1:1/simple" in (tmp_path / "given").read_text()
    assert PASSWORD not in finished.output + (tmp_path / "given").read_text()


@pytest.mark.quick
# Unescaped, `/` and `#` end a URL's host part, and `[` starts an IPv6 address.
@pytest.mark.parametrize("password", [f"a/{PASSWORD}", f"1#{PASSWORD}", f"[{PASSWORD}"])
def test_a_password_that_makes_its_url_invalid_is_not_shown(cuwheel, password):
    ran = cuwheel("toolkit", "install", "12.6", "--source", "redist", "--mirror", f"http://me:{password}@127.0.0.1:1")

    assert_error(ran, 2, "--mirror is not a valid address")
    assert PASSWORD not in ran.out + ran.err
