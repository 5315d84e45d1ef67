"""Learn about a wheel on a server without downloading it, and make sure that what a server sent is that wheel.

The hash on an index's page covers the whole file, so it cannot vouch for the reply to a range request. A `WheelListing`
is a wheel's file names and requirements. A `Release` names one wheel file by its URL. A `ServerError` blames the
server or the network, and says nothing of the wheel.
"""

import contextlib
import struct
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from cuwheel.deps.release import Release
from cuwheel.errors import InputError
from cuwheel.remote.http import HttpClient, ServerError
from cuwheel.remote.remote_file import NoByteRangesError, RemoteFile, WrongByteRangeError, fingerprint_of
from cuwheel.wheel import facts as wheel_facts
from cuwheel.wheel import listing as listings
from cuwheel.wheel import zip_directory
from cuwheel.wheel.archive import WheelArchive, refuse_oversized_member
from cuwheel.wheel.listing import WheelListing

_ATTEMPTS = 2
UNREADABLE_ZIP_ERRORS = (InputError, zipfile.BadZipFile, zlib.error, struct.error, EOFError, RuntimeError, ValueError)
_TRUSTED_SECONDS = 7 * 24 * 3600  # after this, the server is asked again about a listing that no hash has verified


@dataclass(frozen=True)
class StoredListing:
    """A listing in the cache, with the grounds for trusting it."""

    listing: WheelListing
    is_verified: bool = False  # it was read from a whole file with the right hash
    confirmed_at: float = 0.0  # when a later run last got the same from the server, in seconds since 1970

    def is_trusted(self, now: float) -> bool:
        """Return whether the server need not be asked again."""
        return self.is_verified or 0 <= now - self.confirmed_at < _TRUSTED_SECONDS


class RemoteFileIdentity(NamedTuple):
    """What a server says of the present content of a file that has no hash. Both are empty if it says nothing."""

    fingerprint: str = ""  # of the file's last bytes
    validator: str = ""  # its ETag and time, from a server that sends no ranges


def identify(release: Release, client: HttpClient) -> RemoteFileIdentity:
    """Ask the server what a wheel is now."""
    for _ in range(_ATTEMPTS):
        try:
            return RemoteFileIdentity(fingerprint=RemoteFile(client, release.location).fingerprint)
        except NoByteRangesError as error:
            return RemoteFileIdentity(validator=error.validator)
        except WrongByteRangeError:
            continue
    return RemoteFileIdentity()


def read_listing(release: Release, client: HttpClient) -> StoredListing | None:
    """List a wheel by range requests. Return None if the replies make no sense, and only a download can tell why.

    Raise NoByteRangesError if the server sends only whole files.
    """
    for _ in range(_ATTEMPTS):
        with contextlib.suppress(WrongByteRangeError, *UNREADABLE_ZIP_ERRORS):
            file = RemoteFile(client, release.location)
            listing = _read_from(file, release.filename)
            if file.sha256 and release.sha256:  # the first is known only if one reply held the whole file
                if file.sha256 == release.sha256:
                    return StoredListing(listing, is_verified=True)
            elif is_labelled_as_named(listing) and RemoteFile(client, release.location).fingerprint == file.fingerprint:
                return StoredListing(listing)
    return None


def _read_from(file: RemoteFile, filename: str) -> WheelListing:
    with zip_directory.open_zip(file, filename) as archive:
        members = zip_directory.index(archive, filename)

        def read_member(name: str) -> bytes:
            # This raises if the member is too big to hold in memory.
            refuse_oversized_member(members[name], filename)
            return archive.read(members[name])

        return listings.read(filename, members, read_member)


def require_intact(release: Release, path: Path, identity: RemoteFileIdentity) -> None:
    """Raise ServerError unless a download with no hash is the sound wheel that the server described."""
    try:
        archive = WheelArchive(path)
        archive.verify(archive.members)
        is_right = is_labelled_as_named(wheel_facts.listing_of(archive))
    except InputError:
        is_right = False
    with path.open("rb") as stream:
        if not is_right or identity.fingerprint not in ("", fingerprint_of(stream)):
            raise wrong_file_error(release)


def is_labelled_as_named(listing: WheelListing) -> bool:
    """Return whether a wheel's .dist-info folder is for the package and the version in its file name."""
    name, _, version = listing.dist_info.removesuffix(".dist-info").rpartition("-")
    try:
        is_same_version = Version(version.partition("+")[0]).base_version == listing.version.base_version
    except InvalidVersion:
        return canonicalize_name(listing.dist_info).startswith(listing.name)
    return is_same_version and canonicalize_name(name) == listing.name


def wrong_file_error(release: Release) -> ServerError:
    """Return the error for a server's reply that is not the wheel."""
    return ServerError(f"the server sent a damaged file, or another one, for {release.filename}; it was not used")
