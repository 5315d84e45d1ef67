"""The source `redist`: NVIDIA's redistributable archives, from its download server or a mirror.

A product is CUDA itself or an add-on, such as cuDNN, that is released apart from it. Each release of a product has a
manifest, redistrib_X.Y.Z.json, that lists its archives. A base is the folder or the URL that holds such manifests.

A component is one part of the toolkit, such as cublas. An `Artifact` is one archive to install, and a `ToolkitOffer` is
the artifacts for the wanted components in one CUDA release. Its `known` lists every component here, and its `also` the
wanted static libraries, which have no archive of their own. `wanted.pins` has the versions that the user gave for
add-ons. A "locked" archive is one that a lock file names.

A MachineError says that the server cannot be asked or trusted, which is no fault of the user's request.
"""

import contextlib
import re
import urllib.parse
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from cuwheel.catalog import components
from cuwheel.catalog.components import STATIC_SUFFIX, WantedComponents
from cuwheel.catalog.tables import load_table
from cuwheel.catalog.versions import version_starts_with, version_tuple
from cuwheel.config.choices import ToolkitSource
from cuwheel.deps.toolkit_files import Artifact, ToolkitOffer
from cuwheel.errors import InputError, MachineError
from cuwheel.remote.http import NotFoundError, RequestRefusedError
from cuwheel.remote.urls import local_path
from cuwheel.toolkit.sources.base import ComponentSource, NoCudaReleaseError, newest_first
from cuwheel.toolkit.sources.redist_manifest import MANIFEST_NAME, ManifestEntry, parse_manifest
from cuwheel.util.redaction import redact
from cuwheel.util.threads import in_parallel
from cuwheel.wheel.target import Target

_NVIDIAS_SERVER = "https://developer.download.nvidia.com/compute/cuda/redist"
_PATCH_RELEASES_TO_GUESS = 5  # of each minor, where a server does not list its files
_CUDA_FOLDER_AT_END = re.compile(r"([/\\])cuda([/\\]redist)?$")
_SHA256 = re.compile(r"[0-9a-f]{64}")
# NVIDIA's `linux-aarch64` is for Jetson. Arm servers, which wheels are built for, are `linux-sbsa`.
_ARM_PLATFORMS = {"linux": "linux-sbsa", "windows": "windows-arm64"}


def nvidia_platforms(target: Target) -> tuple[str, str]:
    """Return NVIDIA's names for the platforms whose archives suit a target, such as `linux-x86_64` and `linux-all`."""
    own_platform = f"{target.system}-{target.machine}"
    if target.machine == "aarch64":
        own_platform = _ARM_PLATFORMS[target.system]
    return own_platform, f"{target.system}-all"


class RedistSource(ComponentSource):
    """NVIDIA's download server, or the mirror of it that the user names."""

    name = ToolkitSource.REDIST

    def list_releases(self) -> list[str]:
        """Return the releases whose manifests the mirror lists, newest first."""
        releases = []
        for base in self._list_bases("cuda"):
            releases += self._list_manifest_versions(base)
        return newest_first(releases)

    def no_release_error(self, version_prefix: str) -> NoCudaReleaseError:
        """Return an error that names the releases that there are, or else the mirror that has none."""
        if not self.list_releases():
            return NoCudaReleaseError(f"it has no CUDA, as {redact(self._mirror)} lists no manifest")
        return super().no_release_error(version_prefix)

    def make_offer(self, version_prefix: str, wanted: WantedComponents) -> ToolkitOffer:
        """Offer the archives of the newest matching manifest that is for CUDA, not an add-on, on this platform."""
        for base, release in self._guess_manifests(version_prefix):
            entries = {
                components.canonical_component(entry.package): entry for entry in self._read_manifest(base, release)
            }
            # A mirror may keep the add-ons' manifests in the same folder.
            is_of_cuda = any(not components.is_addon(name.partition("-")[0]) for name in entries)
            if is_of_cuda:
                return self._offer_release(base, release, entries, wanted)
        raise self.no_release_error(version_prefix)

    def locate(self, artifact: Artifact) -> Artifact:
        """Return a locked archive with the first place in the mirror that has it, or else the likeliest."""
        product = "cuda"
        if components.is_addon(artifact.component):
            product = artifact.component
        locations = [_join_location(base, artifact.file) for base in self._list_bases(product)]
        for location in locations:
            if self._exists(location):
                return replace(artifact, location=location)
        return replace(artifact, location=locations[0])

    @cached_property
    def _mirror(self) -> str:
        """Return the mirror's URL or absolute folder. Raise if it cannot be used."""
        mirror = (self.store.options.mirror or _NVIDIAS_SERVER).rstrip("/") or "/"
        folder = local_path(mirror)
        if folder:
            if not folder.is_dir():
                raise InputError(f"--mirror {mirror}: there is no such folder")
            return str(folder.absolute())
        if not mirror.startswith(("http://", "https://")):
            raise InputError(f"--mirror {redact(mirror)}: give a folder, or an http or https address")
        if mirror == _NVIDIAS_SERVER and self.store.uv.offline:
            raise MachineError("--no-index keeps NVIDIA's server from being asked")
        return mirror

    def _list_bases(self, product: str) -> list[str]:
        """Return where a product's manifests may be: beside the mirror, in it, or in its folder of the product's name.

        NVIDIA's server keeps them beside: for the mirror compute/cuda/redist, cuDNN's are in compute/cudnn/redist.
        """
        beside = _CUDA_FOLDER_AT_END.sub(rf"\1{product}\2", self._mirror)
        return list(dict.fromkeys((beside, self._mirror, f"{self._mirror}/{product}")))

    def _list_manifest_versions(self, base: str) -> list[str]:
        """Return the versions of the manifests in a base. There are none if its server does not list its files."""
        listing = ""
        folder = local_path(base)
        if folder:
            listing = "\n".join(path.name for path in folder.glob("*.json"))
        else:
            with contextlib.suppress(NotFoundError, RequestRefusedError):
                listing = self._download(f"{base}/").decode("utf-8", "replace")
        return list(set(MANIFEST_NAME.findall(listing)))

    def _read_manifest(self, base: str, version: str) -> list[ManifestEntry]:
        """Return a manifest's archives for this platform, or none if there is no such manifest."""
        name = f"redistrib_{version}.json"
        folder = local_path(base)
        if folder:
            if not (folder / name).is_file():
                return []
            content = (folder / name).read_bytes()
        else:
            try:
                content = self._download(f"{base}/{name}")
            except NotFoundError:
                return []
        platforms = nvidia_platforms(self.target)
        return [entry for entry in parse_manifest(content, name) if entry.platform in platforms]

    def _download(self, url: str) -> bytes:
        return self.store.client.fetch(url, lambda response: response.read())

    def _exists(self, location: str) -> bool:
        path = local_path(location)
        if path:
            return path.is_file()
        with contextlib.suppress(NotFoundError, RequestRefusedError):
            return self.store.client.size(location) >= 0
        return False

    def _guess_manifests(self, version_prefix: str) -> Iterator[tuple[str, str]]:
        """Yield the base and the version of each of CUDA's manifests to try, in each base the newest first."""
        for base in self._list_bases("cuda"):
            for version in self._guess_cuda_versions(base, version_prefix):
                yield base, version

    def _guess_cuda_versions(self, base: str, version_prefix: str) -> list[str]:
        if len(version_tuple(version_prefix)) == 3:
            return [version_prefix]
        listed = self._list_manifest_versions(base)
        if listed or local_path(base):
            return newest_first(listed, version_prefix)

        # The server does not list its files, so they are asked for by name.
        minors = [version_prefix]
        if "." not in version_prefix:
            minors = newest_first(load_table("releases")["releases"], version_prefix)
        guesses = []
        for minor in minors:
            guesses += [f"{minor}.{patch}" for patch in reversed(range(_PATCH_RELEASES_TO_GUESS))]
        return guesses

    def _offer_release(
        self, base: str, release: str, entries: dict[str, ManifestEntry], wanted: WantedComponents
    ) -> ToolkitOffer:
        """Offer the wanted components among a manifest's `entries`, and the wanted add-ons."""
        artifacts = [self._make_artifact(base, entries[name]) for name in wanted.names if name in entries]
        all_addons = load_table("toolkit")["products"]
        wanted_addons = [name for name in wanted.names if name in all_addons and name not in entries]
        cuda_major = version_tuple(release)[0]
        found_addons = in_parallel(lambda name: self._find_addon(name, cuda_major, wanted), wanted_addons)
        artifacts += [artifact for artifact in found_addons if artifact]

        static_names = [f"{artifact.component}{STATIC_SUFFIX}" for artifact in artifacts]  # each archive includes them
        wanted_static_names = tuple(name for name in static_names if name in wanted.names)
        return ToolkitOffer(release, tuple(artifacts), known=(*entries, *all_addons), also=wanted_static_names)

    def _find_addon(self, name: str, cuda_major: int, wanted: WantedComponents) -> Artifact | None:
        """Return an add-on's newest archive for this CUDA major that the user's pin allows."""
        for base in self._list_bases(name):
            for version in self._guess_addon_versions(base, wanted.pins.get(name, "")):
                for entry in self._read_manifest(base, version):
                    # `variant` is the CUDA that the archive is for, such as `12`. It is empty if there is only one.
                    is_for_major = entry.variant.partition(".")[0] in (str(cuda_major), "")
                    is_the_addon = components.canonical_component(entry.package) == name
                    if is_the_addon and is_for_major and wanted.allows(name, entry.version):
                        return self._make_artifact(base, entry)
        return None

    def _guess_addon_versions(self, base: str, pin: str) -> list[str]:
        """Return the versions of an add-on's manifests to try, newest first. A manifest's version has three numbers."""
        pin_numbers = pin.split(".")[:3]
        versions = self._list_manifest_versions(base)
        if not versions and pin:
            padded = [*pin_numbers, "0", "0"]
            versions = [".".join(padded[:3])]
        matching = [version for version in versions if version_starts_with(version, ".".join(pin_numbers))]
        return sorted(matching, key=version_tuple, reverse=True)

    def _make_artifact(self, base: str, entry: ManifestEntry) -> Artifact:
        if not _SHA256.fullmatch(entry.sha256):
            raise MachineError(f"the manifest gives no SHA-256 for {entry.path}, so it cannot be verified")
        return Artifact(
            component=components.canonical_component(entry.package),
            source=self.name,
            package=entry.package,
            version=entry.version,
            file=entry.path,
            sha256=entry.sha256,
            size=entry.size,
            location=_join_location(base, entry.path),
        )


def _join_location(base: str, path: str) -> str:
    """Return the path or the URL of a file under a base."""
    if local_path(base):
        return f"{base}/{path}"
    return f"{base}/{urllib.parse.quote(path)}"
