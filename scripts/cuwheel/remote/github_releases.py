"""Read and change the releases of a GitHub repository, and their files, which GitHub calls assets.

A *draft* is a release that only those who may push can see. An *immutable* release has been published in a repository
that forbids any later change to its assets. An upload that fails may leave a *starter*: an asset with a name and no
content, which keeps that name from being used until it is deleted.

A wrong reply is a MachineError: the server is at fault, and not the user's files.
"""

import collections
import contextlib
import hashlib
import os
import re
import time
import urllib.parse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cuwheel.errors import InputError, MachineError
from cuwheel.remote.github_api import GitHubApi, GitHubNotFoundError, GitHubValidationError, RateLimit

_PUBLIC_API_URL = "https://api.github.com"
_PUBLIC_SERVER_URL = "https://github.com"
_REPOSITORY = re.compile(r"[\w-]+/(?!\.+$)[\w.-]+", re.ASCII)
# The rules of `git check-ref-format`. `refs/` starts a tag's full ref, which is not its name.
_NOT_IN_A_TAG = re.compile(r"[\s~^:?*\[\\]|\.\.|//|@\{|(^|/)\.|^[-/]|[./]$|\.lock(/|$)|^refs/")
_LONGEST_WAIT_SECONDS = 3660  # a rate limit lasts an hour at most, and a release is worth the wait
_WRITES_PER_MINUTE = 80  # GitHub's secondary limit on requests that make content


@dataclass(frozen=True)
class Asset:
    """A file of a release."""

    id: int
    name: str
    size: int
    sha256: str | None  # None where GitHub gives no digest, as for old uploads. `read_sha256` always has one.
    url: str  # where anyone can download it, once the release is published
    is_uploaded: bool  # False for a starter


@dataclass(frozen=True)
class Release:
    """A release, without its assets."""

    id: int
    tag: str
    url: str  # of its page
    upload_url: str
    is_draft: bool
    is_prerelease: bool
    is_immutable: bool


def token_from_environment() -> str:
    """Return the token that GitHub's own `gh` would use, or an empty string."""
    return (os.environ.get("GH_TOKEN") or os.environ.get("GITHUB_TOKEN") or "").strip()


def server_url() -> str:
    """Return the address of GitHub's pages and git repositories, which is another on an Enterprise server."""
    return (os.environ.get("GITHUB_SERVER_URL") or _PUBLIC_SERVER_URL).rstrip("/")


def require_tag_name(tag: str) -> None:
    """Raise InputError unless git allows a tag of this name."""
    if _NOT_IN_A_TAG.search(tag) or not tag.isprintable():
        raise InputError(f"{tag!r} cannot be the name of a tag; give one such as v1.0")


def name_after_upload(name: str) -> str:
    """Return the name that GitHub is expected to give to an uploaded file.

    Its manual says only that it renames special characters, and dots at either end. Users report that each becomes a
    dot, and that `+` has been kept since 2018.
    """
    return re.sub(r"[^A-Za-z0-9_+@-]+", ".", name).strip(".")


class GitHubReleases:
    """The releases of `repository`, as owner/name, or else of GITHUB_REPOSITORY. Public ones need no token to read."""

    def __init__(self, *, token: str, repository: str = "") -> None:
        self.repository = repository or os.environ.get("GITHUB_REPOSITORY", "")
        if not self.repository:
            raise InputError("no repository is named; give --repository OWNER/NAME, or set GITHUB_REPOSITORY")
        if not _REPOSITORY.fullmatch(self.repository):
            raise InputError("a repository on GitHub is named as OWNER/NAME, such as acme/demo")
        self._api = GitHubApi(
            token,
            repository=self.repository,
            api_url=os.environ.get("GITHUB_API_URL") or _PUBLIC_API_URL,
            anonymous=True,
            longest_wait_seconds=_LONGEST_WAIT_SECONDS,
        )
        self._path = f"/repos/{self.repository}/releases"
        self._write_times = collections.deque[float](maxlen=_WRITES_PER_MINUTE)

    def list_releases(self) -> list[Release]:
        """Return every release that the token can see, newest first. That includes drafts, if it may push."""
        return [_parse_release(record) for record in self._api.list_all(self._path)]

    def find_published(self, tag: str) -> Release | None:
        """Return the published release of a tag, or None if there is none that the token can see."""
        return self._find(f"{self._path}/tags/{urllib.parse.quote(tag, safe='')}")

    def find_latest(self) -> Release | None:
        """Return the release that GitHub marks as the latest, which is never a draft or a pre-release."""
        return self._find(f"{self._path}/latest")

    def find_draft(self, tag: str) -> Release | None:
        """Return the draft for a tag. GitHub allows several, and then every run takes the oldest."""
        drafts = [release for release in self.list_releases() if release.is_draft and release.tag == tag]
        return min(drafts, key=lambda release: release.id, default=None)

    def has_tag(self, tag: str) -> bool:
        """Return whether a tag has been pushed to the repository."""
        try:
            self._api.call("GET", f"/repos/{self.repository}/git/ref/tags/{urllib.parse.quote(tag)}")
        except GitHubNotFoundError:
            return False
        return True

    def list_assets(self, release: Release) -> list[Asset]:
        """Return every asset of a release, starters included."""
        return [_parse_asset(record) for record in self._api.list_all(f"{self._path}/{release.id}/assets")]

    def read_asset(self, asset: Asset) -> bytes:
        """Return the content of a small asset, such as a wheel's metadata."""
        return self._api.download(f"{self._path}/assets/{asset.id}", b"".join)

    def read_sha256(self, asset: Asset) -> str:
        """Return an asset's hash. It is downloaded, in pieces, only if GitHub gives no digest."""
        return asset.sha256 or self._api.download(f"{self._path}/assets/{asset.id}", _hash_pieces)

    def read_rate_limit(self) -> RateLimit | None:
        """Return what was left of the token's hourly requests after the last one, if the server has such a limit."""
        return self._api.read_rate_limit()

    def create_draft(self, tag: str, *, prerelease: bool) -> Release:
        """Create a draft. A tag that does not exist is made on the default branch when the draft is published."""
        body = {"tag_name": tag, "name": tag, "draft": True, "prerelease": prerelease}
        self._pace()
        created = self._api.call("POST", self._path, body, find_created=lambda: self.find_draft(tag))
        if isinstance(created, Release):
            return created
        return _parse_release(created)

    def publish_draft(self, release: Release) -> Release:
        """Publish a draft. It becomes the latest release only if it is the newest by date and version."""
        body = {"tag_name": release.tag, "draft": False, "make_latest": "legacy"}
        self._pace()
        return _parse_release(self._api.call("PATCH", f"{self._path}/{release.id}", body))

    def delete_draft(self, release: Release) -> None:
        """Delete a draft, if it is still there."""
        assert release.is_draft
        self._pace()
        with contextlib.suppress(GitHubNotFoundError):
            self._api.call("DELETE", f"{self._path}/{release.id}")

    def upload(self, release: Release, file: Path, *, name: str, sha256: str) -> Asset:
        """Upload a file whose hash is `sha256`, and return the asset, which GitHub may have named differently.

        An asset of that name is kept and returned, whatever it holds, unless it is a starter.
        """

        def find_uploaded() -> Asset | None:
            for asset in self.list_assets(release):
                if asset.name == name and asset.is_uploaded:
                    return asset
                if asset.name == name:
                    self.delete(asset)
            return None

        self._pace()
        try:
            uploaded = self._api.upload(release.upload_url, file, name=name, find_created=find_uploaded)
        except GitHubValidationError:  # another run may have been quicker
            uploaded = find_uploaded()
            if not uploaded:
                raise
        if isinstance(uploaded, Asset):
            return uploaded
        asset = _parse_asset(uploaded)
        if asset.size != file.stat().st_size or asset.sha256 not in (None, sha256):
            self.delete(asset)
            raise MachineError(f"GitHub received other bytes than those of {name}, so the upload was deleted")
        return asset

    def rename(self, asset: Asset, *, name: str) -> Asset:
        """Give an asset a name that no other asset of its release has."""
        self._pace()
        return _parse_asset(self._api.call("PATCH", f"{self._path}/assets/{asset.id}", {"name": name}))

    def delete(self, asset: Asset) -> None:
        """Delete an asset, if it is still there."""
        self._pace()
        with contextlib.suppress(GitHubNotFoundError):
            self._api.call("DELETE", f"{self._path}/assets/{asset.id}")

    def _find(self, path: str) -> Release | None:
        try:
            return _parse_release(self._api.call("GET", path))
        except GitHubNotFoundError:
            return None

    def _pace(self) -> None:
        """Wait until one more change stays within GitHub's limit for a minute."""
        if len(self._write_times) == _WRITES_PER_MINUTE:
            time.sleep(max(self._write_times[0] + 60 - time.monotonic(), 0))
        self._write_times.append(time.monotonic())


def _hash_pieces(pieces: Iterator[bytes]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def _parse_release(record: Any) -> Release:
    try:
        return Release(
            id=int(record["id"]),
            tag=record["tag_name"],
            url=record["html_url"],
            upload_url=record["upload_url"].partition("{")[0],  # it ends in a template of its parameters
            is_draft=record["draft"],
            is_prerelease=record["prerelease"],
            is_immutable=record.get("immutable", False),
        )
    except (KeyError, TypeError, ValueError, AttributeError):
        raise MachineError("the server did not describe a release as GitHub's API does") from None


def _parse_asset(record: Any) -> Asset:
    try:
        algorithm, _, digest = (record.get("digest") or "").partition(":")
        return Asset(
            id=int(record["id"]),
            name=record["name"],
            size=int(record["size"]),
            sha256=digest if algorithm == "sha256" else None,
            url=record["browser_download_url"],
            is_uploaded=record["state"] == "uploaded",
        )
    except (KeyError, TypeError, ValueError, AttributeError):
        raise MachineError("the server did not describe an asset as GitHub's API does") from None
