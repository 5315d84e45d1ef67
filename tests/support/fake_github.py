"""A fake of GitHub's REST API on loopback. It follows GitHub's documentation, and has an Enterprise server's /api/v3.

It knows one repository, acme/demo, with its issues, runners, runner groups and artifacts. Its releases are
in `fake_releases.py`.
"""

import http.server
import json
import re
import urllib.parse
from typing import NamedTuple

FAKE_GITHUB_TOKEN = "ghs_0123456789secret"  # the only token that the fake accepts

_MAX_BODY_LENGTH = 65536
_MAX_TITLE_LENGTH = 256
_DEFAULT_PAGE_SIZE = 30
_MAX_PAGE_SIZE = 100
_GROUP_PATH = re.compile(r"orgs/acme/actions/runner-groups/(?P<id>\d+)/(?P<list>runners|hosted-runners)")
_ISSUES_PATH = re.compile(r"repos/acme/demo/issues(?:/(?P<number>\d+))?(?P<comments>/comments)?")


class Response(NamedTuple):
    """An answer of the API."""

    status: int
    body: object  # sent as JSON
    headers: dict | None = None


class Fault(NamedTuple):
    """An error with which to answer one request."""

    method: str  # the fault waits for a request with this method, and other requests are served as usual
    status: int
    headers: dict | None = None
    takes_effect: bool = False  # whether the request is carried out in spite of the error


class FakeGitHub:
    """The server and its state, which a test arranges and inspects through the attributes.

    `serve` starts a server with a handler class and returns `HOST:PORT`. `artifact_store` is a folder in which each
    `RUN/NAME` is an artifact from the branch main.
    """

    def __init__(self, serve, artifact_store=None):
        self.issues = []
        self.comments = []
        self.writes = []  # the method and path of each request that changed something
        self.runners = {"repos/acme/demo": [], "orgs/acme": []}  # by owner; None if the token may not list them
        self.groups = {}  # the organization's runner groups by name, each with its `runners` and `hosted-runners`
        self.faults = []  # for the next requests, in order
        self.read_only = False  # whether the token may not write
        self.artifact_store = artifact_store
        self.other_artifacts = []  # API records, listed before those of `artifact_store` whatever name is asked for
        self.address = f"http://{serve(_make_handler(self))}/api/v3"  # the URL of the API
        self.env = {"GITHUB_API_URL": self.address, "GITHUB_REPOSITORY": "acme/demo"}

    def add_issue(self, title="", body=None, labels=(), state="open", bot=False, **more_fields):
        """Add an issue by a visitor, or by the Actions bot, and return it."""
        if bot:
            user = {"login": "github-actions[bot]", "type": "Bot"}
        else:
            user = {"login": "visitor", "type": "User"}
        issue = {
            "number": len(self.issues) + 1,
            "title": title,
            "body": body,
            "state": state,
            "user": user,
            "labels": [{"name": label} for label in labels],
            "author_association": "NONE",
            **more_fields,
        }
        self.issues.append(issue)
        return issue

    def add_runner(self, name, *labels, status="online", owner="repos/acme/demo", group=None):
        """Register an idle self-hosted runner."""
        runner = {
            "id": sum(len(runners or ()) for runners in self.runners.values()) + 1,
            "name": name,
            "status": status,
            "busy": False,
            "labels": [{"name": label} for label in ("self-hosted", *labels)],
        }
        self.runners[owner].append(runner)
        if group:
            self.groups.setdefault(group, {"runners": [], "hosted-runners": []})["runners"].append(runner)

    def answer(self, method, url_path, data, authorization):
        """Carry out one request, and return the `Response`."""
        if authorization not in (f"token {FAKE_GITHUB_TOKEN}", f"Bearer {FAKE_GITHUB_TOKEN}"):
            return Response(401, {"message": "Bad credentials"})

        if self.faults and self.faults[0].method == method:
            fault = self.faults.pop(0)
            if fault.takes_effect:
                self.answer(method, url_path, data, authorization)
            message = "API rate limit exceeded" if fault.status < 500 else "Server Error"
            return Response(fault.status, {"message": message}, fault.headers)

        path, _, query = url_path.removeprefix("/api/v3/").partition("?")
        if method == "GET":
            return self._read(path, dict(urllib.parse.parse_qsl(query)))
        return self._write(method, path, data)

    def _write(self, method, path, data):
        """Add a comment, open an issue, or edit one."""
        if self.read_only:
            return Response(403, {"message": "Resource not accessible by integration"})
        if len(data.get("body", "")) > _MAX_BODY_LENGTH or len(data.get("title", "")) > _MAX_TITLE_LENGTH:
            return Response(422, {"message": "Validation Failed"})

        self.writes.append((method, path))
        match = _ISSUES_PATH.fullmatch(path)
        if match["comments"]:
            comment = {"issue": int(match["number"]), **data}
            self.comments.append(comment)
            return Response(201, comment)
        if method == "POST":
            return Response(201, self.add_issue(**data, bot=True))
        issue = self.issues[int(match["number"]) - 1]
        issue.update(data)
        return Response(200, issue)

    def _read(self, path, query):
        """List runners, groups, artifacts, comments or issues."""
        owner = path.removesuffix("/actions/runners")
        if owner in self.runners:
            if self.runners[owner] is None:
                return Response(403, {"message": "Resource not accessible by personal access token"})
            return self._paginate(path, query, self.runners[owner], key="runners")

        if path == "orgs/acme/actions/runner-groups":
            groups = [{"id": number, "name": name} for number, name in enumerate(self.groups)]
            return self._paginate(path, query, groups, key="runner_groups")
        if match := _GROUP_PATH.fullmatch(path):
            group = list(self.groups.values())[int(match["id"])]
            return self._paginate(path, query, group[match["list"]], key="runners")

        if path == "repos/acme/demo/actions/artifacts":
            artifacts = [*self.other_artifacts, *self._list_stored_artifacts(query["name"])]
            return self._paginate(path, query, artifacts, key="artifacts")

        if path == "repos/acme/demo/issues":
            return self._paginate(path, query, self._list_issues(query))

        match = _ISSUES_PATH.fullmatch(path)
        if match and match["number"] and match["comments"]:
            comments = [comment for comment in self.comments if comment["issue"] == int(match["number"])]
            return self._paginate(path, query, comments)
        return Response(404, {"message": "Not Found"})

    def _list_issues(self, query):
        """Return the issues that have the query's state and label, newest first."""
        state = query.get("state", "open")
        issues = [issue for issue in reversed(self.issues) if state in ("all", issue["state"])]
        if query.get("labels"):
            issues = [issue for issue in issues if {"name": query["labels"]} in issue["labels"]]
        return issues

    def _list_stored_artifacts(self, name):
        if not self.artifact_store:
            return
        for folder in sorted(self.artifact_store.glob(f"*/{name}"), reverse=True):
            run = {"id": int(folder.parent.name), "repository_id": 1, "head_repository_id": 1, "head_branch": "main"}
            yield {"name": name, "expired": False, "workflow_run": run}

    def _paginate(self, path, query, items, key=""):
        """Answer with the page that the query asks for: a bare list, or an object that has the list under `key`."""
        size = min(int(query.get("per_page", _DEFAULT_PAGE_SIZE)), _MAX_PAGE_SIZE)
        page = int(query.get("page", 1))
        body = items[(page - 1) * size : page * size]
        if key:
            body = {"total_count": len(items), key: body}
        headers = {}
        if page * size < len(items):
            headers["Link"] = f'<{self.address}/{path}?page={page + 1}>; rel="next"'
        return Response(200, body, headers)


def _make_handler(github):
    """Return a request handler class that passes every request to a `FakeGitHub`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            length = int(self.headers["Content-Length"] or 0)
            data = json.loads(self.rfile.read(length) or "null")
            response = github.answer(self.command, self.path, data, self.headers["Authorization"])

            content = json.dumps(response.body).encode()
            headers = {"Content-Type": "application/json", "Content-Length": len(content), **(response.headers or {})}
            self.send_response(response.status)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

        do_POST = do_GET  # noqa: N815
        do_PATCH = do_GET  # noqa: N815

    return Handler
