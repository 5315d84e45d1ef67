"""A fake of GitHub with releases, a git repository and a Pages site, on loopback.

The repository is served by git's own `http-backend`. The site serves the commit that was last built, and only the API
starts a build, as GitHub's manual says of pushes with a job's token.
"""

import base64
import email
import os
import subprocess
import urllib.parse

from tests.support.fake_github import FAKE_GITHUB_TOKEN, Response
from tests.support.fake_releases import FakeReleases
from tests.support.kit import run_checked

PAGES_BRANCH = "gh-pages"
_LOGIN = "Basic " + base64.b64encode(f"x-access-token:{FAKE_GITHUB_TOKEN}".encode()).decode()
_GIT_PATHS = ("/acme/demo/info/refs", "/acme/demo/git-")
_PAGES_PATH = "/api/v3/repos/acme/demo/pages"
_NOT_FOUND = Response(404, {"message": "Not Found"})


class FakePages(FakeReleases):
    """The server and its state. Its git repository is made in `folder`."""

    def __init__(self, serve, folder, artifact_store=None):
        super().__init__(serve, artifact_store)
        self.git_folder = folder / "acme/demo"
        self.site_url = f"{self.server_url}/site/"
        self.has_pages = True  # whether the repository's settings switch the site on
        self.built_commits = []
        self.git_requests = []  # the method and the path of each
        self.git_mishap_for = lambda number, method, path: None  # returns a `Response` to answer with, or None
        run_checked("git", "init", "-q", "--bare", self.git_folder)
        self.git("config", "http.receivepack", "true")

    def git(self, *arguments):
        """Run git in the repository, and return its output."""
        return run_checked("git", "--git-dir", self.git_folder, *arguments).strip()

    def read(self, path, commit=PAGES_BRANCH):
        """Return the content of a file on the branch, or None."""
        command = ["git", "--git-dir", self.git_folder, "cat-file", "blob", f"{commit}:{path}"]
        done = subprocess.run(command, capture_output=True, check=False)
        return None if done.returncode else done.stdout

    def _answer_request(self, method, url_path, content, headers):
        if url_path.startswith(_GIT_PATHS):
            self.git_requests.append((method, url_path))
            mishap = self.git_mishap_for(len(self.git_requests), method, url_path)
            return mishap or self._answer_git(method, url_path, content, headers)
        if url_path.startswith("/site/"):
            return self._answer_site(urllib.parse.unquote(url_path.removeprefix("/site/")))
        return super()._answer_request(method, url_path, content, headers)

    def _route(self, method, path, query, content, headers):
        if not path.startswith(_PAGES_PATH):
            return super()._route(method, path, query, content, headers)
        request = (method, path.removeprefix(_PAGES_PATH))
        if self.has_pages and request == ("GET", ""):
            source = {"branch": PAGES_BRANCH, "path": "/"}
            return Response(200, {"html_url": self.site_url, "build_type": "legacy", "source": source})
        if self.has_pages and request == ("POST", "/builds"):
            self.built_commits.append(self.git("rev-parse", PAGES_BRANCH))
            return Response(201, {"status": "queued"})
        if self.built_commits and request == ("GET", "/builds/latest"):
            return Response(200, {"status": "built", "commit": self.built_commits[-1]})
        return _NOT_FOUND

    def _answer_site(self, path):
        if not path or path.endswith("/"):
            path += "index.html"
        content = self.read(path, self.built_commits[-1]) if self.built_commits else None
        if content is None:
            return _NOT_FOUND
        return Response(200, content, {"Content-Type": "text/html" if path.endswith(".html") else "text/plain"})

    def _answer_git(self, method, url_path, content, headers):
        if headers["Authorization"] != _LOGIN:
            return Response(403, b"")
        path, _, query = url_path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.git_folder.parent.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": headers["Git-Protocol"] or "",
            "REQUEST_METHOD": method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": headers["Content-Encoding"] or "",
        }
        done = subprocess.run(["git", "http-backend"], input=content, env=variables, capture_output=True, check=False)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        fields = dict(email.message_from_bytes(head))
        return Response(int(fields.pop("Status", "200").split()[0]), body, fields)
