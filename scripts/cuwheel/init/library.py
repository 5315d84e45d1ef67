"""Say where workflows take cuwheel's actions from: the library, which is a repository on GitHub at some ref.

The matrix file, .github/cuwheel.yml, lists what the workflows build and test. Its schema comes from the library too.
"""

import importlib.metadata
import json
import re
from dataclasses import dataclass
from pathlib import Path

from cuwheel.errors import InputError
from cuwheel.init.repository import ask_git
from cuwheel.util.redaction import redact

# None of these characters means anything inside a plain YAML value, a URL or an expression of GitHub's.
_REPOSITORY = r"[A-Za-z0-9][\w-]*/\.?[\w-][\w.-]*"
_USES = re.compile(rf"(?P<repository>{_REPOSITORY})@(?P<ref>\w[\w.+-]*(/[\w.+-]+)*)", re.ASCII)
_GITHUB_URL = re.compile(rf"(\w+://)?([^/@]+@)?github\.com[:/](?P<repository>{_REPOSITORY})", re.ASCII)
_COMMIT = re.compile(r"[0-9a-f]{40}")
_PACKAGE = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class UsesReference:
    """The two halves of OWNER/REPO@REF."""

    repository: str
    ref: str

    def __str__(self) -> str:
        return f"{self.repository}@{self.ref}"

    @property
    def is_commit(self) -> bool:
        """Return whether the ref is a full commit hash, which nobody can move."""
        return _COMMIT.fullmatch(self.ref) is not None

    @property
    def schema_url(self) -> str:
        """Return the address of the matrix file's JSON schema."""
        return f"https://raw.githubusercontent.com/{self.repository}/{self.ref}/schemas/cuwheel.schema.json"


PLACEHOLDER_USES = UsesReference("OWNER/cuwheel", "COMMIT")  # what is written when the library is not known


def parse_uses(text: str) -> UsesReference:
    """Return the value of --uses."""
    match = _USES.fullmatch(text.strip())
    if match is None or ".." in text:
        raise InputError(f"--uses {redact(text)!r} is not OWNER/REPO@REF; give one such as acme/cuwheel@v1")
    return UsesReference(match["repository"], match["ref"])


def find_own_library() -> UsesReference | None:
    """Return the repository and the commit that this very cuwheel came from, if that was GitHub."""
    url, commit = _read_checkout() or _read_direct_url() or ("", "")
    match = _GITHUB_URL.fullmatch(url.removesuffix("/").removesuffix(".git"))
    if match is None or not _COMMIT.fullmatch(commit):
        return None
    return UsesReference(match["repository"], commit)


def _read_checkout() -> tuple[str, str] | None:
    """Return the address and the commit of the clone that cuwheel runs from."""
    root = _PACKAGE.parent.parent
    if not (root / "actions/jobs").is_dir():  # an installed copy may lie within some other repository
        return None
    return ask_git(root, "config", "remote.origin.url"), ask_git(root, "rev-parse", "HEAD")


def _read_direct_url() -> tuple[str, str] | None:
    """Return the address and the commit that an installer recorded for `pip install git+URL`, as PEP 610 has it."""
    for distribution in importlib.metadata.distributions(name="cuwheel", path=[str(_PACKAGE.parent)]):
        try:
            record = json.loads(distribution.read_text("direct_url.json") or "{}")
            return str(record["url"]), str(record["vcs_info"]["commit_id"])
        except (ValueError, KeyError, TypeError):  # it came from an index, a wheel or a folder
            return None
    return None
