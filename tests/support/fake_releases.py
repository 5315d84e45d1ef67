"""A fake of GitHub with releases, on loopback. It follows GitHub's manual and OpenAPI description.

One server has the API of `FakeGitHub`, the uploads and the public download addresses. As on GitHub, a download is
redirected to another server, which takes ranges and must never be sent the token.

A "starter" is GitHub's name for an asset whose upload has not finished. An immutable release's assets cannot change.
"""

import hashlib
import http.server
import itertools
import json
import re
import threading
import time
import urllib.parse
from enum import Enum, auto

from tests.support.fake_github import FAKE_GITHUB_TOKEN, FakeGitHub, Response

_REPOSITORY = "/api/v3/repos/acme/demo/"
_UPLOAD = re.compile(r"/api/uploads/repos/acme/demo/releases/(\d+)/assets")
_DOWNLOAD = re.compile(r"/acme/demo/releases/download/(.+)/([^/]+)")
_MOST_ASSETS = 1000
_NOT_FOUND = Response(404, {"message": "Not Found"})
_BAD_GATEWAY = Response(502, {"message": "Server Error"})


class RequestFault(Enum):
    """What goes wrong with one request."""

    ERROR_BEFORE = auto()  # a 502, and nothing is done, except that an upload leaves a starter
    ERROR_AFTER = auto()  # a 502, though all was done
    DROP_BEFORE = auto()  # the same two, with a connection that is closed in the place of an answer
    DROP_AFTER = auto()


class FakeReleases(FakeGitHub):
    """The server and its state, which a test arranges and inspects through the attributes."""

    def __init__(self, serve, artifact_store=None):
        super().__init__(serve, artifact_store)
        self.releases = []  # API records, oldest first
        self.assets = {}  # API records by id, each with its `release` id and its `content` besides
        self.tags = set()
        self.requests = []  # the method and path of each request to the API
        self.downloads = []  # the name and the headers of each request to the storage server
        self.mishap_for = lambda number, method, path: None  # returns a `RequestFault`, a `Response` or None
        self.immutable = False  # whether releases become immutable when they are published
        self.gives_digests = True
        self.kept_characters = "+@_-"  # in an asset's name, besides letters and digits
        self.requests_left = 1000
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self.storage_url = f"http://{serve(_make_handler(self._answer_storage))}"
        self.server_url = f"http://{serve(_make_handler(self._answer_request))}"
        self.upload_server_url = self.server_url
        self.address = f"{self.server_url}/api/v3"
        self.env = {**self.env, "GITHUB_API_URL": self.address, "GITHUB_SERVER_URL": self.server_url}

    def add_release(self, tag, files=None, *, draft=False, prerelease=False, body=""):
        """Add a release with `files`, which maps names to bytes, and return its record."""
        number = next(self._ids)
        release = {
            "id": number,
            "tag_name": tag,
            "html_url": f"{self.server_url}/acme/demo/releases/tag/{tag}",
            "upload_url": f"{self.upload_server_url}/api/uploads/repos/acme/demo/releases/{number}/assets"
            "{?name,label}",
            "draft": draft,
            "prerelease": prerelease,
            "immutable": self.immutable and not draft,
            "body": body,
        }
        self.releases.append(release)
        if not draft:
            self.tags.add(tag)
        for name, content in (files or {}).items():
            self.add_asset(release, name, content)
        return release

    def add_asset(self, release, name, content, *, state="uploaded"):
        """Add an asset to a release, and return its record."""
        asset = {"id": next(self._ids), "release": release["id"], "name": name, "content": content, "state": state}
        self.assets[asset["id"]] = asset
        return asset

    def files_of(self, tag):
        """Return the content of each file that the public can download from a tag's release, by name."""
        release = self._find_published(tag)
        assets = self._assets_of(release) if release else []
        return {asset["name"]: asset["content"] for asset in assets if asset["state"] == "uploaded"}

    def _answer_request(self, method, url_path, content, headers):
        """Return the response to a request, or None to drop the connection."""
        path, _, query = url_path.partition("?")
        if match := _DOWNLOAD.fullmatch(path):
            return self._redirect_download(*map(urllib.parse.unquote, match.groups()))

        with self._lock:
            self.requests.append((method, path))
            mishap = self.mishap_for(len(self.requests), method, path)
            if isinstance(mishap, Response):
                return mishap
            is_upload = _UPLOAD.fullmatch(path)
            if mishap in (RequestFault.ERROR_BEFORE, RequestFault.DROP_BEFORE):
                content = None
            if content is not None or is_upload:
                response = self._route(method, path, dict(urllib.parse.parse_qsl(query)), content, headers)
                response = response or self.answer(
                    method, url_path, json.loads(content or "null"), headers["Authorization"]
                )
            if mishap:
                return _BAD_GATEWAY if mishap in (RequestFault.ERROR_BEFORE, RequestFault.ERROR_AFTER) else None
            self.requests_left = max(self.requests_left - 1, 0)
            limit = {"limit": 1000, "remaining": self.requests_left, "reset": int(time.time()) + 1800}
            limit_headers = {f"X-RateLimit-{name}": value for name, value in limit.items()}
            return response._replace(headers={**limit_headers, **(response.headers or {})})

    def _route(self, method, path, query, content, headers):
        """Answer a request about releases or tags, and return None for any other."""
        upload = _UPLOAD.fullmatch(path)
        if not upload and not path.startswith((f"{_REPOSITORY}releases", f"{_REPOSITORY}git/ref/")):
            return None
        if headers["Authorization"] not in (None, f"Bearer {FAKE_GITHUB_TOKEN}"):
            return Response(401, {"message": "Bad credentials"})
        may_push = bool(headers["Authorization"]) and not self.read_only
        if method != "GET" and not may_push:
            return Response(403, {"message": "Resource not accessible by integration"})

        parts = urllib.parse.unquote(path.removeprefix(_REPOSITORY)).split("/")
        if method == "GET":
            return self._read_releases(parts, query, headers["Accept"], may_push=may_push)
        self.writes.append((method, path))
        if upload:
            return self._upload(self._find_by_id(upload[1]), query["name"], content)
        return self._change(method, parts, json.loads(content or "null"))

    def _read_releases(self, parts, query, accept, *, may_push):
        path = f"repos/acme/demo/{'/'.join(parts)}"
        visible = [release for release in reversed(self.releases) if may_push or not release["draft"]]
        found = None
        match parts:
            case ["git", "ref", "tags", *tag] if "/".join(tag) in self.tags:
                found = {"ref": "/".join(["refs/tags", *tag])}
            case ["releases"]:
                return self._paginate(path, query, visible)
            case ["releases", "latest"]:
                found = next((one for one in visible if not one["draft"] and not one["prerelease"]), None)
            case ["releases", "tags", *tag]:
                found = self._find_published("/".join(tag))
            case ["releases", "assets", number] if int(number) in self.assets:
                if accept == "application/octet-stream":
                    return Response(302, b"", {"Location": f"{self.storage_url}/{number}?signature=secret"})
                found = self._describe(self.assets[int(number)])
            case ["releases", number, "assets"] if self._find_by_id(number) in visible:
                assets = self._assets_of(self._find_by_id(number))
                page = self._paginate(path, query, assets)
                return page._replace(body=[self._describe(asset) for asset in page.body])
        return Response(200, found) if found else _NOT_FOUND

    def _change(self, method, parts, data):
        match method, parts:
            case "POST", ["releases"]:
                if not data.get("draft") and self._find_published(data["tag_name"]):
                    return _invalid("Validation Failed")
                options = {key: data[key] for key in ("draft", "prerelease", "body") if key in data}
                release = self.add_release(data["tag_name"], **options)
                release["target_commitish"] = data.get("target_commitish", "main")
                return Response(201, release)
            case "PATCH", ["releases", number] if release := self._find_by_id(number):
                if self._find_published(release["tag_name"]) not in (None, release):
                    return _invalid("Validation Failed")
                release.update(data)
                if not release["draft"]:
                    release["immutable"] = self.immutable
                    self.tags.add(release["tag_name"])
                return Response(200, release)
            case "DELETE", ["releases", number] if release := self._find_by_id(number):
                self.releases.remove(release)
                return Response(204, b"")
            case _, ["releases", "assets", number] if int(number) in self.assets:
                return self._change_asset(method, self.assets[int(number)], data)
        return _NOT_FOUND

    def _change_asset(self, method, asset, data):
        release = self._find_by_id(asset["release"])
        if release["immutable"]:
            return _invalid("Cannot change the assets of an immutable release.")
        if method == "DELETE":
            del self.assets[asset["id"]]
            return Response(204, b"")
        name = self._rename(data["name"])
        if any(other["name"] == name and other is not asset for other in self._assets_of(release)):
            return _invalid("Validation Failed")
        asset["name"] = name
        return Response(200, self._describe(asset))

    def _upload(self, release, name, content):
        """Add an asset. `content` is None if it did not all arrive."""
        if not release:
            return _NOT_FOUND
        if release["immutable"]:
            return _invalid("Cannot upload assets to an immutable release.")
        name = self._rename(name)
        assets = self._assets_of(release)
        if len(assets) >= _MOST_ASSETS or content == b"" or any(asset["name"] == name for asset in assets):
            return _invalid("Validation Failed")
        if content is None:
            self.add_asset(release, name, b"", state="starter")
            return _BAD_GATEWAY
        return Response(201, self._describe(self.add_asset(release, name, content)))

    def _rename(self, name):
        return re.sub(f"[^A-Za-z0-9{re.escape(self.kept_characters)}]+", ".", name).strip(".")

    def _describe(self, asset):
        """Return an asset as the API shows it. A draft's address is not the one that it has once it is published."""
        release = self._find_by_id(asset["release"])
        folder = f"untagged-{release['id']}" if release["draft"] else urllib.parse.quote(release["tag_name"])
        has_digest = self.gives_digests and asset["state"] == "uploaded"
        return {
            **{key: asset[key] for key in ("id", "name", "state")},
            "size": len(asset["content"]),
            "digest": f"sha256:{hashlib.sha256(asset['content']).hexdigest()}" if has_digest else None,
            "browser_download_url": f"{self.server_url}/acme/demo/releases/download/{folder}/"
            + urllib.parse.quote(asset["name"]),
        }

    def _assets_of(self, release):
        return [asset for asset in self.assets.values() if asset["release"] == release["id"]]

    def _find_by_id(self, number):
        return next((release for release in self.releases if release["id"] == int(number)), None)

    def _find_published(self, tag):
        return next((one for one in self.releases if one["tag_name"] == tag and not one["draft"]), None)

    def _redirect_download(self, tag, name):
        release = self._find_published(tag)
        for asset in self._assets_of(release) if release else []:
            if asset["name"] == name and asset["state"] == "uploaded":
                return Response(302, b"", {"Location": f"{self.storage_url}/{asset['id']}?signature=secret"})
        return _NOT_FOUND

    def _answer_storage(self, _method, url_path, _content, headers):
        asset = self.assets.get(int(url_path[1:].partition("?")[0]))
        if not asset:
            return _NOT_FOUND
        self.downloads.append((asset["name"], dict(headers)))
        content = asset["content"]
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", headers["Range"] or "")
        if not wanted:
            return Response(200, content, {"Accept-Ranges": "bytes"})
        start = int(wanted[1])
        part = content[start : int(wanted[2] or len(content)) + 1]
        return Response(206, part, {"Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(content)}"})


def start_fake_github(serve, monkeypatch):
    """Return a `FakeReleases`, and set the variables that lead this process and its children to it, with its token."""
    github = FakeReleases(serve)
    for name, value in {**github.env, "GH_TOKEN": FAKE_GITHUB_TOKEN}.items():
        monkeypatch.setenv(name, value)
    return github


def _invalid(message):
    return Response(422, {"message": message})


def _make_handler(answer):
    """Return a request handler class. A body that is bytes is sent as it is, and any other as JSON."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            length = int(self.headers["Content-Length"] or 0)
            content = self.rfile.read(length)
            response = answer(self.command, self.path, content if len(content) == length else None, self.headers)
            if response is None:
                return
            is_binary = isinstance(response.body, bytes)
            body = response.body if is_binary else json.dumps(response.body).encode()
            content_type = "application/octet-stream" if is_binary else "application/json"
            self.send_response(response.status)
            for name, value in {"Content-Type": content_type, **(response.headers or {})}.items():
                self.send_header(name, str(value))
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_HEAD = do_POST = do_PATCH = do_DELETE = do_GET  # noqa: N815

    return Handler
