"""Test where logins and trusted certificates come from, and that each login goes only to the index that it is for.

From the shared fixtures and helpers:
- `only_loopback` hides this machine's indexes and logins, and gives cuwheel an empty cache.
- `make_index_handler(links)` is a handler that serves the folder `links` as a package index, and `serve` starts it on
  loopback.
- `publish_demo` writes the wheel `demo` and its dependencies into `links`.
- `cuwheel` runs a command line in this process.
- Exit code 3 means that the machine or a server failed.
"""

import http.server
import os
import ssl
import sys
import threading
from pathlib import Path

import pytest
from uv import find_uv_bin

from cuwheel.remote.http import HttpClient
from cuwheel.remote.logins import Logins, basic_login
from tests.support.indexes import make_index_handler
from tests.support.kit import run_captured, run_checked, write_script
from tests.support.releases import publish_demo

pytestmark = pytest.mark.usefixtures("only_loopback")
ALICE = basic_login("alice", "a/1")
BOB = basic_login("bob", "b")
# A stand-in for the program `keyring`, which knows alice's password for any index.
KEYRING = """#!/bin/sh
case "$2 $3" in
  *"/simple alice") echo a/1;;
  *"/simple --mode"*) printf 'alice\\na/1\\n';;
  *) exit 1;;
esac
"""


@pytest.mark.parametrize("kept_in", ["variables", "uv's store", "uv's keyring", "pip's keyring"])
def test_a_login_may_be_kept_outside_the_url(cuwheel, serve, links, tmp_path, monkeypatch, kept_in):
    publish_demo(links)
    index = make_index_handler(links)
    index.login = b"alice:a/1"
    host = serve(index)
    write_script(tmp_path / "bin/keyring", KEYRING)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    settings = f'[[index]]\nname = "my-index"\nurl = "http://{host}/simple"\ndefault = true\nauthenticate = "always"'
    if kept_in == "variables":
        monkeypatch.setenv("UV_INDEX_MY_INDEX_USERNAME", "alice")
        monkeypatch.setenv("UV_INDEX_MY_INDEX_PASSWORD", "a/1")
    elif kept_in == "uv's store":
        run_checked(find_uv_bin(), "auth", "login", f"http://{host}/simple", "--username=alice", "--password=a/1")
    elif kept_in == "uv's keyring":
        settings = f'keyring-provider = "subprocess"\n{settings}'
    else:
        settings = ""
        monkeypatch.setenv("PIP_INDEX_URL", f"http://alice@{host}/simple")
        monkeypatch.setenv("PIP_KEYRING_PROVIDER", "subprocess")
    Path("uv.toml").write_text(settings)

    ran = cuwheel("check", "demo")

    assert ran.code == 0, ran.err


def several_indexes(folders, logins):
    """Return a handler with an index at /NAME/simple for each folder. Its `seen` has each request's index and login."""

    class Several(make_index_handler(None)):
        seen: set = set()  # noqa: RUF012

        def do_GET(self):  # noqa: N802
            _, self.name, rest = self.path.split("/", 2)
            self.seen.add((self.name, self.headers["Authorization"]))
            self.folder = folders[self.name]
            self.path = f"/{rest}"
            if logins[self.name] and self.headers["Authorization"] != logins[self.name]:
                self._send(401)
            else:
                super().do_GET()

        def _send(self, status, body=b"", headers=None):
            super()._send(status, body.replace(b'href="/', f'href="/{self.name}/'.encode()), headers)

    return Several


@pytest.mark.parametrize(("others_login", "in_url"), [(None, ""), (BOB, "bob:b@")], ids=["public", "private"])
def test_two_indexes_on_one_server_get_only_their_own_logins(cuwheel, serve, links, tmp_path, others_login, in_url):
    publish_demo(links)
    other = tmp_path / "other"
    other.mkdir()
    # `bystander` is one of the dependencies of `demo`.
    bystander = next(links.glob("bystander*"))
    bystander.rename(other / bystander.name)
    server = several_indexes({"mine": links, "other": other}, {"mine": ALICE, "other": others_login})
    host = serve(server)
    indexes = ("--index-url", f"http://alice:a%2F1@{host}/mine/simple")
    indexes += ("--extra-index-url", f"http://{in_url}{host}/other/simple")

    ran = cuwheel("sweep", "demo", "--smoke", *indexes)

    assert server.seen == {("mine", ALICE), ("other", others_login)}
    assert ran.code == 0, ran.err


@pytest.mark.quick  # fast, and needs no download, Wine or act
@pytest.mark.parametrize(
    ("url", "direct", "after_redirect"),
    [
        ("https://host/a/files/x.whl", ALICE, ALICE),
        ("https://HOST:443/a/simple/x/", ALICE, ALICE),
        ("https://host/b/files/x.whl", BOB, BOB),
        ("https://host/a/public/simple/x/", None, None),
        ("https://host/a/../public/x.whl", None, None),
        ("https://host/a/wheels/x.whl", ALICE, ALICE),  # a page beneath an index
        ("https://host/ab/x.whl", None, None),
        ("https://host/store/listed-by-b.whl", BOB, None),
        ("http://host/a/files/x.whl", None, None),
        ("https://host:8443/a/files/x.whl", None, None),
        ("https://alone/files/x.whl", ALICE, None),
        ("https://plain/simple/x/", BOB, BOB),
    ],
)
def test_which_login_goes_to_a_url(tmp_path, url, direct, after_redirect):
    """`direct` is the login for a request to that URL, and `after_redirect` for one that was redirected there.

    No request is made.
    """
    indexes = ["https://alice:a%2F1@host/a/simple", "https://bob:b@host/b/+simple/", "https://host/a/public/simple"]
    indexes += ["https://alice:a%2F1@alone/pypi/simple", "http://bob:b@plain/simple"]
    # The last argument lists the sources that are no index, such as the pages of --find-links.
    logins = Logins({"NETRC": str(tmp_path / "netrc")}, indexes, ["https://host/a/wheels/index.html"])
    # Bob's index has a page that links to this file.
    logins.note_files(indexes[1], ["https://host/store/listed-by-b.whl"])

    assert logins.for_request(url) == direct
    assert logins.for_request(url, is_redirected=True) == after_redirect


@pytest.mark.quick
@pytest.mark.parametrize(("target", "expected"), [("/mine/moved", ALICE), ("/other/moved", None)])
def test_a_login_follows_a_redirect_only_within_its_index(serve, target, expected):
    class Redirecting(make_index_handler(None)):
        def do_GET(self):  # noqa: N802
            if self.path.endswith("/moved"):
                self._send(200, (self.headers["Authorization"] or "").encode())
            else:
                self._send(302, headers={"Location": target})

    host = serve(Redirecting)
    client = HttpClient({}, Logins({}, [f"http://alice:a%2F1@{host}/mine/simple"]))

    assert client.fetch(f"http://{host}/mine/file", lambda response: response.read().decode() or None) == expected


@pytest.fixture
def private_index(links, tmp_path):
    """Serve `links` with a certificate from a private authority. Yield the index's URL, and the authority's file."""
    new_key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes")
    run_checked("openssl", "req", "-x509", *new_key, "-subj", "/CN=private", "-out", "ca.pem", "-keyout", "ca.key")
    for_loopback = ("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE")
    signed = ("-CA", "ca.pem", "-CAkey", "ca.key", "-out", "server.pem", "-keyout", "server.key")
    run_checked("openssl", "req", "-x509", *new_key, "-subj", "/CN=index", *for_loopback, *signed)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("server.pem", "server.key")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), make_index_handler(links)) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}/simple", tmp_path / "ca.pem"
        server.shutdown()


def test_an_authority_in_the_systems_store_is_trusted(private_index, links, tmp_path):
    """The store is replaced in a mount namespace, which only the command sees."""
    url, authority = private_index
    demo = publish_demo(links)
    (tmp_path / "store").mkdir()
    (tmp_path / "store/ca-certificates.crt").write_bytes(authority.read_bytes())
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("SSL_", "REQUESTS_"))}
    run_checked("openssl", "rehash", "store")
    check = (sys.executable, "-m", "cuwheel", "check", demo, "--index-url", url)
    with_store = ("unshare", "-rm", "sh", "-c", 'mount --bind store /etc/ssl/certs && exec "$@"', "sh")

    untrusted = run_captured(*check, env=variables)
    trusted = run_captured(*with_store, *check, env=variables)

    assert untrusted.returncode == 3
    assert trusted.returncode == 0, trusted.stdout + trusted.stderr


def test_pips_bundle_is_trusted_besides_another(cuwheel, private_index, links, monkeypatch):
    url, authority = private_index
    monkeypatch.setenv("SSL_CERT_FILE", "/etc/ssl/certs/ca-certificates.crt")
    monkeypatch.setenv("PIP_CERT", str(authority))

    assert cuwheel("check", publish_demo(links), "--index-url", url).code == 0
