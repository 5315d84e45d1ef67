"""A package index on loopback, with the pages of PEP 503 and the range requests of RFC 9110."""

import base64
import hashlib
import http.server
import re

from packaging.utils import canonicalize_name

_RANGE = re.compile(r"bytes=(?P<first>\d*)-(?P<last>\d*)")
_BYTES_BEFORE_A_DROP = 100  # how much of a file is sent before the fault "dropped" closes the connection


def make_index_handler(links):
    """Return a new request handler class that serves the files in the folder `links` under /simple.

    A test steers and watches the server through the class attributes `ranges`, `login`, `faults` and `downloads`.
    """
    return type("Index", (_IndexHandler,), {"folder": links, "downloads": [], "faults": []})


class _IndexHandler(http.server.BaseHTTPRequestHandler):
    """Serves a page for each project, and the files."""

    folder = None
    ranges = True  # whether range requests are honoured
    login = None  # the b"user:password" that every request must send, if any
    downloads: list  # the name of each whole file that cuwheel itself, and not uv, asked for
    faults: list  # what happens to cuwheel's next downloads: "dropped", "altered", or an HTTP status

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        name = self.path.strip("/").rpartition("/")[2]
        if self.login and self.headers["Authorization"] != "Basic " + base64.b64encode(self.login).decode():
            self._send(401)
        elif self.path.startswith("/simple/"):
            self._send_project_page(name)
        elif (self.folder / name).is_file():
            self._send_file(name)
        else:
            self._send(404)

    def _send_project_page(self, project):
        anchors = []
        for file in sorted(self.folder.iterdir()):
            if canonicalize_name(file.name.partition("-")[0]) == project:
                sha256 = hashlib.sha256(file.read_bytes()).hexdigest()
                anchors.append(f'<a href="/files/{file.name}#sha256={sha256}">{file.name}</a>')
        status = 200 if anchors else 404
        self._send(status, "".join(anchors).encode(), {"Content-Type": "text/html"})

    def _send_file(self, name):
        data = (self.folder / name).read_bytes()
        wanted_range = _RANGE.fullmatch(self.headers["Range"] or "")
        if self.ranges and wanted_range:
            self._send_range(data, wanted_range["first"], wanted_range["last"])
            return

        if self.headers["User-Agent"] == "cuwheel" and not self.headers["Range"]:
            self.downloads.append(name)
            if self.faults:
                self._send_fault(self.faults.pop(0), data)
                return

        headers = {"Accept-Ranges": "bytes"} if self.ranges else {}
        self._send(200, data, headers)

    def _send_range(self, data, first, last):
        """Answer `bytes=FIRST-LAST`, `bytes=FIRST-`, or `bytes=-N`, which asks for the last N bytes."""
        if first:
            start = int(first)
            end = min(int(last or len(data)), len(data) - 1)
        else:
            start = max(len(data) - int(last), 0)
            end = len(data) - 1
        if start >= len(data):
            self._send(416)
            return
        self._send(206, data[start : end + 1], {"Content-Range": f"bytes {start}-{end}/{len(data)}"})

    def _send_fault(self, fault, data):
        if fault == "dropped":
            self._send(200, data[:_BYTES_BEFORE_A_DROP], {"Content-Length": len(data)})
        elif fault == "altered":
            self._send(200, data[::-1])
        else:
            self._send(fault)

    def _send(self, status, body=b"", headers=None):
        headers = {"Content-Length": len(body), **(headers or {})}
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)
