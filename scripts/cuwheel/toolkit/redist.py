"""NVIDIA's redistributable archives, from its download server or a mirror."""

import contextlib
import re
import urllib.parse
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from cuwheel.catalog import components
from cuwheel.catalog.components import STATIC, Wanted
from cuwheel.catalog.tables import table
from cuwheel.catalog.versions import numbers, starts_with
from cuwheel.deps.toolkit_files import Artifact, Offer
from cuwheel.errors import InputError, MachineError
from cuwheel.remote.http import NotFoundError, RefusedError
from cuwheel.remote.urls import local_path
from cuwheel.toolkit import manifest
from cuwheel.toolkit.manifest import Entry
from cuwheel.toolkit.source import Source, newest_first, no_release
from cuwheel.util.redaction import redact
from cuwheel.util.threads import in_parallel
from cuwheel.wheel.target import Target

_NVIDIA = "https://developer.download.nvidia.com/compute/cuda/redist"
_PATCHES = 5  # to try, where a server does not list its files


def platform_of(target: Target) -> str:
    """NVIDIA's `linux-aarch64` is for Jetson. Arm servers, which wheels are built for, are `linux-sbsa`."""
    arm = {"linux": "sbsa", "windows": "arm64"}[target.system]
    return f"{target.system}-{arm if target.machine == 'aarch64' else target.machine}"


class Redist(Source):
    name = "redist"

    @cached_property
    def _mirror(self) -> str:
        mirror = (self.store.options.mirror or _NVIDIA).rstrip("/") or "/"
        if (folder := local_path(mirror)) and not folder.is_dir():
            raise InputError(f"--mirror {mirror}: there is no such folder")
        if not folder and not re.match("https?://", mirror):
            raise InputError(f"--mirror {redact(mirror)}: give a folder, or an http or https address")
        if mirror == _NVIDIA and self.store.uv.offline:
            raise MachineError("--no-index keeps NVIDIA's server from being asked")
        return str(folder.absolute()) if folder else mirror

    def _bases(self, product: str) -> list[str]:
        """Where a product's manifests may be: in the mirror, under it, or beside it as on NVIDIA's server."""
        beside = re.sub(r"([/\\])cuda([/\\]redist)?$", rf"\1{product}\2", self._mirror)
        return list(dict.fromkeys((beside, self._mirror, f"{self._mirror}/{product}")))

    def _get(self, base: str, name: str) -> bytes | None:
        if folder := local_path(base):
            if not name:
                return "\n".join(path.name for path in folder.glob("*.json")).encode()
            return (folder / name).read_bytes() if (folder / name).is_file() else None
        with contextlib.suppress(NotFoundError, *([] if name else [RefusedError])):
            return self.store.client.fetch(f"{base}/{name}", lambda response: response.read())
        return None

    def _listed(self, base: str) -> list[str]:
        return list(set(manifest.NAME.findall((self._get(base, "") or b"").decode("utf-8", "replace"))))

    def _entries(self, base: str, version: str) -> list[Entry]:
        name = f"redistrib_{version}.json"
        content = self._get(base, name)
        entries = manifest.read(content, name) if content is not None else []
        return [entry for entry in entries if entry.platform in (platform_of(self.target), f"{self.target.system}-all")]

    def versions(self) -> list[str]:
        return newest_first(version for base in self._bases("cuda") for version in self._listed(base))

    def _manifests(self, version: str) -> Iterator[tuple[str, str]]:
        """The folders and versions to try, newest first."""
        for base in self._bases("cuda"):
            if len(numbers(version)) == 3:
                yield base, version
            elif listed := self._listed(base):
                yield from ((base, one) for one in newest_first(listed, version))
            elif not local_path(base):
                minors = [version] if "." in version else newest_first(table("releases")["releases"], version)
                yield from ((base, f"{minor}.{patch}") for minor in minors for patch in reversed(range(_PATCHES)))

    def offer(self, version: str, wanted: Wanted) -> Offer:
        for base, release in self._manifests(version):
            entries = {components.canonical(entry.package): entry for entry in self._entries(base, release)}
            if any(not components.is_addon(name.partition("-")[0]) for name in entries):
                break
        else:
            raise no_release(version, self.versions())
        found = [self._artifact(base, entries[name]) for name in wanted.names if name in entries]
        addons = [name for name in wanted.names if name in table("toolkit")["products"] and name not in entries]
        found += filter(None, in_parallel(lambda name: self._addon(name, numbers(release)[0], wanted), addons))
        static = (f"{one.component}{STATIC}" for one in found)
        known = (*entries, *table("toolkit")["products"])
        return Offer(release, tuple(found), known, tuple(name for name in static if name in wanted.names))

    def _addon(self, name: str, major: int, wanted: Wanted) -> Artifact | None:
        """Its newest release for this major."""
        pin = wanted.pins.get(name, "")
        for base in self._bases(name):
            guessed = ".".join((*pin.split("."), "0", "0")[:3])
            versions = [
                one
                for one in self._listed(base) or [guessed] * bool(pin)
                if starts_with(one, ".".join(pin.split(".")[:3]))
            ]
            for version in sorted(versions, key=numbers, reverse=True):
                for entry in self._entries(base, version):
                    suits = entry.variant.partition(".")[0] in (str(major), "") and wanted.allows(name, entry.version)
                    if suits and components.canonical(entry.package) == name:
                        return self._artifact(base, entry)
        return None

    def _artifact(self, base: str, entry: Entry) -> Artifact:
        if not re.fullmatch(r"[0-9a-f]{64}", entry.sha256):
            raise MachineError(f"the manifest gives no SHA-256 for {entry.path}, so it cannot be verified")
        component = components.canonical(entry.package)
        return Artifact(
            component,
            self.name,
            entry.package,
            entry.version,
            entry.path,
            entry.sha256,
            entry.size,
            _under(base, entry.path),
        )

    def find(self, artifact: Artifact) -> Artifact:
        bases = self._bases(artifact.component if components.is_addon(artifact.component) else "cuda")
        locations = [_under(base, artifact.file) for base in bases]
        return replace(artifact, location=next(filter(self._exists, locations), locations[0]))

    def _exists(self, location: str) -> bool:
        if path := local_path(location):
            return path.is_file()
        with contextlib.suppress(NotFoundError, RefusedError):
            return self.store.client.size(location) >= 0
        return False


def _under(base: str, path: str) -> str:
    return f"{base}/{path if local_path(base) else urllib.parse.quote(path)}"
