"""A package index on loopback, as PEP 503 and RFC 9110 describe one."""

import base64
import hashlib
import http.server
import re

from packaging.utils import canonicalize_name


def index_of(links):
    """A request handler that serves the files of a folder."""

    class Index(http.server.BaseHTTPRequestHandler):
        ranges, login = True, None
        downloads: list = []  # noqa: RUF012 - the whole files that cuwheel itself asked for
        faults: list = []  # noqa: RUF012 - what happens to its next downloads

        def log_message(self, *_):
            pass

        def do_HEAD(self):
            self.do_GET()

        def do_GET(self):
            if self.login and self.headers["Authorization"] != "Basic " + base64.b64encode(self.login).decode():
                return self.answer(401)
            name = self.path.strip("/").rpartition("/")[2]
            if self.path.startswith("/simple/"):
                files = [f for f in sorted(links.iterdir()) if canonicalize_name(f.name.partition("-")[0]) == name]
                page = "".join(
                    f'<a href="/files/{f.name}#sha256={hashlib.sha256(f.read_bytes()).hexdigest()}">{f.name}</a>'
                    for f in files
                )
                return self.answer(200 if files else 404, page.encode(), {"Content-Type": "text/html"})
            if not (links / name).is_file():
                return self.answer(404)
            data = (links / name).read_bytes()
            if self.ranges and (span := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers["Range"] or "")):
                start, end = (
                    (int(span[1]), int(span[2] or len(data) - 1))
                    if span[1]
                    else (max(len(data) - int(span[2]), 0), len(data) - 1)
                )
                return self.answer(206, data[start : end + 1], {"Content-Range": f"bytes {start}-{end}/{len(data)}"})
            if self.headers["User-Agent"] == "cuwheel" and not self.headers["Range"]:
                self.downloads.append(name)
                fault = self.faults.pop(0) if self.faults else None
                if fault == "dropped":
                    return self.answer(200, data[:100], {"Content-Length": len(data)})
                if fault:
                    return self.answer(200, data[::-1]) if fault == "altered" else self.answer(fault)
            return self.answer(200, data, {"Accept-Ranges": "bytes"} if self.ranges else {})

        def answer(self, status, body=b"", headers=None):
            self.send_response(status)
            for key, value in ({"Content-Length": len(body)} | (headers or {})).items():
                self.send_header(key, str(value))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

    return Index
