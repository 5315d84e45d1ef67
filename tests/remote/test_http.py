"""Test the HTTP client and the reader of package index pages, against servers on loopback.

From the shared fixtures and helpers:
- `serve` starts a local HTTP server with a handler class, and returns its `HOST:PORT`.
"""

import base64
import http.server
import json
import os
import ssl
import threading
from pathlib import Path

import pytest

from cuwheel.errors import MachineError
from cuwheel.remote import http as cuwheel_http
from cuwheel.remote.http import HttpClient
from cuwheel.remote.index import IndexReader
from cuwheel.remote.logins import Logins
from cuwheel.remote.sources import PackageSources
from cuwheel.storage.cache import Cache
from tests.support.kit import run_checked

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
LOGIN = "Basic " + base64.b64encode(b"user:s3cret").decode()


@pytest.fixture(autouse=True)
def _no_network_settings(monkeypatch):
    """Remove this machine's proxy variables, and make the client try only once, so that it never pauses."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(cuwheel_http, "_RETRIES", 0)


def answering(status=200, body=b"hello", **headers):
    """Return a request handler that always gives this answer. Its `requests` are the paths and logins that it saw."""

    class Handler(http.server.BaseHTTPRequestHandler):
        requests: list = []  # noqa: RUF012
        proxy_logins: list = []  # noqa: RUF012

        def log_message(self, *_):
            pass

        def do_GET(self):
            self.requests.append((self.path, self.headers["Authorization"]))
            self.proxy_logins.append(self.headers["Proxy-Authorization"])
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(body)

    return Handler


def get(url, environment=None, index_urls=()):
    """Return the body at a URL. The URLs in `index_urls` may hold logins, which the client may send.

    `environment` is not os.environ. It has the network settings that cuwheel gathers, from pip's configuration too.
    """
    return HttpClient(environment or {}, Logins(environment or {}, index_urls)).fetch(
        url, lambda response: response.read()
    )


def test_a_login_does_not_follow_a_redirect_to_another_server(serve):
    storage = answering()
    index = answering(302, Location=f"http://{serve(storage)}/file")
    host = serve(index)

    assert get(f"http://{host}/file", index_urls=[f"http://user:s3cret@{host}/simple"]) == b"hello"
    assert index.requests == [("/file", LOGIN)]
    assert storage.requests == [("/file", None)]


def test_a_page_that_has_moved_gives_links_from_its_new_place(serve):
    page = answering(body=b'<a href="demo-1-py3-none-any.whl">1</a>', Content_Type="text/html")
    new_place = f"http://{serve(page)}/moved/"

    (link,) = links_on(serve(answering(301, Location=new_place)))

    assert link.url == f"{new_place}demo-1-py3-none-any.whl"


def test_redirects_in_a_circle_are_one_error(serve):
    with pytest.raises(MachineError, match="the server answered 302"):
        get(f"http://{serve(answering(302, Location='/again'))}/")


def test_a_redirect_to_a_local_file_is_refused(serve, tmp_path):
    (tmp_path / "private").write_text("secret")

    with pytest.raises(MachineError, match="cannot fetch"):
        get(f"http://{serve(answering(302, Location=(tmp_path / 'private').as_uri()))}/")


def test_a_proxy_gets_its_own_login(serve):
    proxy = answering()

    get(f"http://{serve(answering())}/file", {"HTTP_PROXY": f"http://user:s3cret@{serve(proxy)}"})

    assert proxy.proxy_logins == [LOGIN]


def test_a_login_may_come_from_netrc(serve, tmp_path):
    server = answering()
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login user password s3cret\n")

    get(f"http://{serve(server)}/", {"NETRC": str(tmp_path / "netrc")})

    assert server.requests == [("/", LOGIN)]


@pytest.mark.parametrize("where", ["pip", "variable"])
@pytest.mark.parametrize("is_exempt", [False, True])
def test_a_proxy_is_used_unless_the_host_is_exempt(serve, monkeypatch, where, is_exempt):
    """With `pip`, only pip's configuration names the proxy. With `variable`, os.environ names it too."""
    url = f"http://{serve(answering(body=b'direct'))}/file"
    proxy = serve(answering(body=b"through the proxy"))
    if where == "variable":
        monkeypatch.setenv("HTTP_PROXY", proxy)
    # The first four entries never match. They are forms that the client must be able to parse.
    monkeypatch.setenv("NO_PROXY", "10.0.0.0/8,fd00::/8,::1,.internal" + (",127.0.0.1" if is_exempt else ""))

    body = get(url, {"HTTP_PROXY": proxy})

    assert body == (b"direct" if is_exempt else b"through the proxy")


@pytest.fixture
def https_server(tmp_path):
    """Serve with a self-signed certificate. Yield the host, and the certificate's path."""
    certificate = tmp_path / "server.pem"
    key = tmp_path / "server.key"
    request = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-subj", "/CN=x"]
    run_checked("openssl", *request, "-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with http.server.HTTPServer(("127.0.0.1", 0), answering()) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()  # polls every 0.02 s
        yield f"127.0.0.1:{server.server_port}", certificate
        server.shutdown()


def test_a_certificate_must_be_trusted(https_server):
    host, certificate = https_server

    with pytest.raises(MachineError, match="CERTIFICATE_VERIFY_FAILED"):
        get(f"https://{host}/")
    assert get(f"https://{host}/", {"SSL_CERT_FILE": str(certificate)}) == b"hello"
    assert get(f"https://{host}/", {"UV_INSECURE_HOST": host}) == b"hello"  # turns verification off for this host


# The same three files, in both forms of an index page. File 2 is yanked with no reason, and file 3 with a reason. The
# HTML also has two things to tolerate: a link that is not a file, and the byte \xe9, which is not valid UTF-8.
HTML_PAGE = b"""<a href="#top">up</a> caf\xe9
<a href="../demo-1-py3-none-any.whl#sha256=abc" data-requires-python="&gt;=3.9">1</a>
<a data-yanked href="../demo-2-py3-none-any.whl">2</a>
<a href="../demo-3-py3-none-any.whl" data-yanked="broken">3</a>"""
JSON_PAGE = {
    "files": [
        {"url": "../demo-1-py3-none-any.whl", "hashes": {"sha256": "abc"}, "requires-python": ">=3.9"},
        {"url": "../demo-2-py3-none-any.whl", "hashes": {}, "yanked": True},
        {"url": "../demo-3-py3-none-any.whl", "hashes": {}, "yanked": "broken"},
    ]
}
JSON_TYPE = "application/vnd.pypi.simple.v1+json"


def links_on(host):
    """Return the files of `demo` on a server, each as its URL, SHA-256, Requires-Python and whether it is yanked."""
    # The sources are one index and no --find-links. The client has no settings and no logins.
    sources = PackageSources((f"http://{host}/simple",), (), first_wins=True)
    return IndexReader(sources, HttpClient({}, Logins({})), Cache(Path("cache"))).links("demo")


@pytest.mark.parametrize(
    ("content_type", "page"),
    [("text/html", HTML_PAGE), (JSON_TYPE, json.dumps(JSON_PAGE).encode())],
    ids=["html", "json"],
)
def test_both_forms_of_an_index_page_give_the_same_links(serve, content_type, page):
    host = serve(answering(body=page, Content_Type=content_type))

    assert links_on(host) == [
        (f"http://{host}/simple/demo-1-py3-none-any.whl", "abc", ">=3.9", False),
        (f"http://{host}/simple/demo-2-py3-none-any.whl", "", "", True),
        (f"http://{host}/simple/demo-3-py3-none-any.whl", "", "", True),
    ]


def test_json_that_is_not_an_index_page_is_an_error(serve):
    with pytest.raises(MachineError, match="is not a page of a package index"):
        links_on(serve(answering(body=b"[]", Content_Type=JSON_TYPE)))
