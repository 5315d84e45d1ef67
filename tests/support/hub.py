"""GitHub's REST API on loopback, as its documentation has it, under an Enterprise server's /api/v3."""

import http.server
import json
import re
import urllib.parse

TOKEN = "ghs_0123456789secret"


class Hub:
    def __init__(self, serve, store=None):
        self.issues, self.comments, self.writes = [], [], []
        self.runners = {"repos/acme/demo": [], "orgs/acme": []}
        self.faults = []  # for the next requests: (verb, status, headers, whether it takes effect all the same)
        self.read_only, self.store, self.foreign = False, store, []
        hub = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def log_message(self, *_):
                pass

            def do_GET(self):
                data = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
                status, body, headers = hub.answer(self.command, self.path, data, self.headers["Authorization"])
                content = json.dumps(body).encode()
                self.send_response(status)
                for key, value in {
                    "Content-Type": "application/json",
                    "Content-Length": len(content),
                    **headers,
                }.items():
                    self.send_header(key, str(value))
                self.end_headers()
                self.wfile.write(content)

            do_POST = do_PATCH = do_GET  # noqa: N815

        self.address = f"http://{serve(Handler)}/api/v3"
        self.env = {"GITHUB_API_URL": self.address, "GITHUB_REPOSITORY": "acme/demo"}

    def add_issue(self, title="", body=None, labels=(), state="open", bot=False, **more):
        user = {"login": "github-actions[bot]", "type": "Bot"} if bot else {"login": "visitor", "type": "User"}
        issue = {"number": len(self.issues) + 1, "title": title, "body": body, "state": state, "user": user}
        self.issues.append(issue | {"labels": [{"name": n} for n in labels], "author_association": "NONE"} | more)
        return self.issues[-1]

    def add_runner(self, name, *labels, status="online", owner="repos/acme/demo"):
        number = sum(len(runners or ()) for runners in self.runners.values()) + 1
        runner = {"id": number, "name": name, "status": status, "busy": False}
        self.runners[owner].append(runner | {"labels": [{"name": label} for label in ("self-hosted", *labels)]})

    def answer(self, verb, address, data, authorization):
        if authorization not in (f"token {TOKEN}", f"Bearer {TOKEN}"):
            return 401, {"message": "Bad credentials"}, {}
        if self.faults and self.faults[0][0] == verb:
            _, status, headers, takes_effect = self.faults.pop(0)
            if takes_effect:
                self.answer(verb, address, data, authorization)
            return status, {"message": "API rate limit exceeded" if status < 500 else "Server Error"}, headers
        path, _, query = address.removeprefix("/api/v3/").partition("?")
        if verb == "GET":
            return self._get(path, dict(urllib.parse.parse_qsl(query)))
        if self.read_only:
            return 403, {"message": "Resource not accessible by integration"}, {}
        if len(data.get("body", "")) > 65536 or len(data.get("title", "")) > 256:
            return 422, {"message": "Validation Failed"}, {}
        self.writes.append((verb, path))
        number = int(re.fullmatch(r"repos/acme/demo/issues(?:/(\d+))?(/comments)?", path)[1] or 0)
        if path.endswith("comments"):
            self.comments.append({"issue": number, **data})
            return 201, self.comments[-1], {}
        if verb == "POST":
            return 201, self.add_issue(**data, bot=True), {}
        self.issues[number - 1].update(data)
        return 200, self.issues[number - 1], {}

    def _get(self, path, query):
        if (owner := path.removesuffix("/actions/runners")) in self.runners:
            if self.runners[owner] is None:
                return 403, {"message": "Resource not accessible by personal access token"}, {}
            return self._page(path, query, self.runners[owner], "runners")
        if path == "repos/acme/demo/actions/artifacts":
            return self._page(path, query, [*self.foreign, *self._artifacts(query["name"])], "artifacts")
        if match := re.fullmatch(r"repos/acme/demo/issues/(\d+)/comments", path):
            return self._page(path, query, [one for one in self.comments if one["issue"] == int(match[1])])
        if path != "repos/acme/demo/issues":
            return 404, {"message": "Not Found"}, {}
        issues = [one for one in reversed(self.issues) if query.get("state", "open") in ("all", one["state"])]
        label = query.get("labels")
        return self._page(path, query, [one for one in issues if not label or {"name": label} in one["labels"]])

    def _artifacts(self, name):
        for folder in sorted(self.store.glob(f"*/{name}"), reverse=True) if self.store else ():
            run = {"id": int(folder.parent.name), "repository_id": 1, "head_repository_id": 1, "head_branch": "main"}
            yield {"name": name, "expired": False, "workflow_run": run}

    def _page(self, path, query, items, key=""):
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        shown = items[(page - 1) * size : page * size]
        more = {"Link": f'<{self.address}/{path}?page={page + 1}>; rel="next"'} if page * size < len(items) else {}
        return 200, {"total_count": len(items), key: shown} if key else shown, more
