"""A package index on loopback that can answer any request wrongly, as an overloaded server or a bad proxy does.

`unreliable_index_of(links)` serves the folder `links` as `make_index_handler` does, and also as a plain tree of files
under /tree, which will do for a mirror of NVIDIA's archives. Its `choose_fault` is called with each request's handler,
and returns the fault to answer with, or None.
"""

import contextlib
import hashlib
import threading

from packaging.utils import canonicalize_name

from tests.support.indexes import make_index_handler

MAINTENANCE_PAGE = b"<html><title>Maintenance</title><body>Back soon. <a href='/status'>Status</a></body></html>"
# A fault is an HTTP status to answer with, or one of the words below.
STATUSES = (401, 403, 429, 500, 502, 503)
# maintenance: a notice with the status 200.  dropped: the connection closes early.  stalled: the body never comes.
# swapped: the reply for another page or file.  cut: half of a file's reply, with a length to match.
# flipped: one byte of a file is changed.
PAGE_FAULTS = (*STATUSES, "maintenance", "dropped", "stalled", "swapped")
FILE_FAULTS = (*PAGE_FAULTS, 404, "cut", "flipped")
_LONGEST_STALL_SECONDS = 10


def unreliable_index_of(links):
    """Return a new handler class. A test sets its attributes, and reads `requests`."""
    return type("Index", (_UnreliableHandler,), {"folder": links, "downloads": [], "faults": [], "requests": []})


class _UnreliableHandler(make_index_handler(None)):
    """Serves as `make_index_handler` does, with the faults that `choose_fault` picks."""

    hashes = True  # whether the pages give the files' hashes
    cache_headers = False  # whether replies say, as PyPI's do, that they may be cached
    absent_status = 404  # for a package that it lacks
    modified = 0  # when the file that is being sent was last written
    requests: list  # the path and the header Authorization of each

    @staticmethod
    def choose_fault(_request):
        return None

    @staticmethod
    def choose_other(candidates):
        """Return the package or the file to send for the fault `swapped`, or the byte to change for `flipped`."""
        return candidates[0]

    @property
    def is_for_page(self):
        return self.path.endswith("/")

    def do_GET(self):  # noqa: N802
        self.requests.append((self.path, self.headers["Authorization"]))
        self.fault = self.choose_fault(self)
        with contextlib.suppress(ConnectionError):
            if isinstance(self.fault, int):
                self._send(self.fault)
            elif self.fault == "maintenance":
                self._send(200, MAINTENANCE_PAGE, {"Content-Type": "text/html"})
            elif self.path.startswith("/tree/"):
                self._send_from_tree()
            else:
                super().do_GET()

    def _send_from_tree(self):
        path = self.folder / self.path.removeprefix("/tree/")
        if path.is_file():
            self._send_file(path.relative_to(self.folder))
        elif path.is_dir():
            anchors = [f'<a href="{file.name}">{file.name}</a>' for file in sorted(path.iterdir())]
            self._send(200, "".join(anchors).encode(), {"Content-Type": "text/html"})
        else:
            self._send(404)

    def _send_project_page(self, project):
        files_by_project = {}
        for file in sorted(self.folder.glob("*.whl")):
            files_by_project.setdefault(canonicalize_name(file.name.partition("-")[0]), []).append(file)
        if self.fault == "swapped":
            project = self.choose_other([other for other in files_by_project if other != project])
        anchors = []
        for file in files_by_project.get(project, ()):
            fragment = f"#sha256={hashlib.sha256(file.read_bytes()).hexdigest()}" if self.hashes else ""
            anchors.append(f'<a href="/files/{file.name}{fragment}">{file.name}</a>')
        self._send(200 if anchors else self.absent_status, "".join(anchors).encode(), {"Content-Type": "text/html"})

    def _send_file(self, name):
        if self.fault == "swapped":
            files = sorted(path for path in self.folder.rglob("*.*") if path.is_file())
            name = self.choose_other([path for path in files if path != self.folder / name])
        self.modified = (self.folder / name).stat().st_mtime_ns
        super()._send_file(name)

    def _send(self, status, body=b"", headers=None):
        headers = dict(headers or {})
        if self.cache_headers and status in (200, 206) and not self.is_for_page:
            headers["Cache-Control"] = "max-age=365000000, immutable"
            headers["ETag"] = f'"{self.modified}"'
        middle = len(body) // 2
        if self.fault in ("dropped", "stalled"):
            headers["Content-Length"] = len(body)
        if self.fault in ("dropped", "stalled", "cut"):
            body = body[:middle]
        elif self.fault == "flipped" and body:
            position = self.choose_other(range(len(body)))
            body = body[:position] + bytes([body[position] ^ 1]) + body[position + 1 :]
        super()._send(status, body, headers)
        if self.fault == "stalled" and self.command == "GET":
            self.connection.settimeout(_LONGEST_STALL_SECONDS)
            with contextlib.suppress(OSError):
                self.connection.recv(1)  # returns when the client gives up


def fault_on(path_part, fault, times=None, client=""):
    """Return a `choose_fault` for requests whose path has this part: all of them, or the first few of one client."""
    remaining = threading.Semaphore(times or 1_000_000)

    def choose_fault(request):
        is_meant = path_part in request.path and request.headers["User-Agent"].startswith(client)
        return fault if is_meant and remaining.acquire(blocking=False) else None

    return staticmethod(choose_fault)
