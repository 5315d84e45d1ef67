"""A proxy on loopback for this machine's package index and conda channel, which counts what passes through it.

act runs in a network namespace, where a job reaches only the servers that the test starts. With this one it can install
real packages: `repository.env |= RegistryProxy(repository.serve).env`.

A file at https://HOST/PATH is served as /HOST/PATH. The only hosts are the index's, the channel's, and those to which
the index's own pages link.

act is the local runner of GitHub Actions, and `repository` is the fixture that runs workflows with it. The launcher is
the script that installs cuwheel's own dependencies.
"""

import http.server
import os
import re
import urllib.error
import urllib.parse
import urllib.request
from typing import NamedTuple

from cuwheel import config
from cuwheel.remote.conda import Channel
from cuwheel.remote.uv import Uv
from cuwheel.wheel.target import Target

_LINK = re.compile(r'(href="|"url":\s*")([^"]+)')  # in a page of PEP 503 or of PEP 691
_REQUEST_HEADERS = ("Accept", "Range", "User-Agent")
_RESPONSE_HEADERS = ("Accept-Ranges", "Cache-Control", "Content-Length", "Content-Range", "Content-Type")
_PACKAGE_SUFFIXES = (".whl", ".conda", ".tar.bz2")
_CHUNK_BYTES = 1 << 20
_TIMEOUT_SECONDS = 180


class Transfer(NamedTuple):
    """One answer of the proxy."""

    name: str  # the last part of the address: a file's name, or a project's for its page
    size: int  # in bytes
    client: str  # the first word of the User-Agent, such as pip, uv or cuwheel


class RegistryProxy:
    """The server. `serve` starts one with a handler class, and returns `HOST:PORT`."""

    def __init__(self, serve):
        options = config.load({}).package_source_options
        index = Uv(options).sources.indexes[-1]  # the default index comes last
        channel = Channel(options, Target.from_options()).url("")
        self.transfers = []
        self._schemes_by_host = {}
        self._address = serve(_make_handler(self))
        self.env = {  # the variables that send the launcher, cuwheel and uv here
            "PIP_INDEX_URL": self._to_local(index),
            "CUWHEEL_INDEX_URL": self._to_local(index),
            "CUWHEEL_CONDA_CHANNEL": self._to_local(channel),
            "UV_OFFLINE": "0",
        }
        self.index = index  # the address of the real one

    def packages(self, *clients):
        """Return the name of each package of which one of these clients, or any if none is named, fetched a part."""
        transfers = [transfer for transfer in self.transfers if not clients or transfer.client in clients]
        return sorted({transfer.name for transfer in transfers if transfer.name.endswith(_PACKAGE_SUFFIXES)})

    def to_remote(self, path):
        """Return the address that a request's path stands for, or None if it is not a registry's."""
        host, _, rest = path.removeprefix("/").partition("/")
        if host not in self._schemes_by_host:
            return None
        return f"{self._schemes_by_host[host]}://{host}/{rest}"

    def rewrite_page(self, page, url):
        """Return an index's page with each link leading through this proxy."""
        return _LINK.sub(lambda link: link[1] + self._to_local(urllib.parse.urljoin(url, link[2])), page)

    def _to_local(self, url):
        scheme, _, host_and_path = url.partition("://")
        self._schemes_by_host[host_and_path.partition("/")[0]] = scheme
        return f"http://{self._address}/{host_and_path}"


def env_for_sole_index(index):
    """Return the variables that hide pip's other sources, such as folders of wheels, which would go past a proxy."""
    folder_without_wheels = os.path.dirname(__file__)  # an empty value would not replace that of pip's files
    return {"PIP_EXTRA_INDEX_URL": index, "PIP_FIND_LINKS": folder_without_wheels}


def _make_handler(proxy):
    """Return a request handler class that passes each request on to the registry."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            url = proxy.to_remote(self.path)
            if url is None:
                self.send_error(404)
                return
            headers = {name: self.headers[name] for name in _REQUEST_HEADERS if name in self.headers}
            request = urllib.request.Request(url, headers=headers, method=self.command)
            try:
                with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
                    size = self._relay(response)
            except urllib.error.HTTPError as error:
                self.send_error(error.code)
                return
            client = re.match(r"[\w-]*", self.headers["User-Agent"] or "")[0]
            proxy.transfers.append(Transfer(urllib.parse.unquote(url.rstrip("/").rpartition("/")[2]), size, client))

        do_HEAD = do_GET  # noqa: N815

        def _relay(self, response):
            """Send the registry's answer, and return how many bytes of it the client took."""
            headers = {name: response.headers[name] for name in _RESPONSE_HEADERS if name in response.headers}
            chunks = iter(lambda: response.read(_CHUNK_BYTES), b"")
            if response.url.endswith("/") and self.command == "GET":
                chunks = [proxy.rewrite_page(response.read().decode(), response.url).encode()]
                headers["Content-Length"] = len(chunks[0])
            self.send_response(response.status)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()

            size = 0
            try:
                for chunk in chunks:
                    self.wfile.write(chunk)
                    size += len(chunk)
            except ConnectionError:  # uv hangs up once it has read a wheel's metadata
                pass
            return size

    return Handler
