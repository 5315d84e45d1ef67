"""Edit a built wheel's metadata: its label (a local version such as +cu128), its name and its requirements.

A `Rewrite` is the plan for the new wheel: its file name, the `files` to replace and the folders to be `renamed`. An
`Edit` is one line of the report: a file, what was done to it, and why.
"""

import re
from dataclasses import dataclass
from email.parser import BytesHeaderParser

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from cuwheel.config.templates import validate_label_text
from cuwheel.results import Edit
from cuwheel.wheel import metadata
from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.listing import WheelListing
from cuwheel.wheel.rewrite import Rewrite


@dataclass(frozen=True)
class BuildIdentity:
    """What sets a wheel apart from the same project's wheels for another CUDA or torch."""

    label: str = ""  # the local version, such as cu128
    name_suffix: str = ""  # what is added to the package's name, such as cu12

    @classmethod
    def of(cls, label: str, name_suffix: str) -> "BuildIdentity":
        """Return a validated identity. Placeholders must already be filled in, and a leading `+` or `-` is optional."""
        label = validate_label_text(label.removeprefix("+"), "--label", "cu{cuda_nodot}")
        name_suffix = validate_label_text(name_suffix.lstrip("-_"), "--name-suffix", "cu{cuda_major}")
        return cls(re.sub("[_-]", ".", label), re.sub("[_.]", "-", name_suffix))


def plan_metadata(
    archive: WheelArchive, listing: WheelListing, identity: BuildIdentity, requires: list[str]
) -> tuple[Rewrite, list[Edit]]:
    """Return the rewrite that gives a wheel this identity and these requirements, and the edits to report.

    `listing` holds the wheel's present name, version, files and requirements.
    """
    metadata_file = f"{listing.dist_info}/METADATA"
    original = archive.read(metadata_file)
    old_name = str(BytesHeaderParser().parsebytes(original).get("Name", listing.name)).strip()
    name = _add_suffix(old_name, identity.name_suffix)
    version = _add_label(listing.version, identity.label)
    requires = [_rename_in_requirement(line, old_name, name) for line in requires]
    text = original
    edits = []
    if name != old_name:
        text = metadata.with_field(text, "Name", [name])
        edits.append(Edit(metadata_file, f"rename the package to {name}", "name-suffix"))
    if version != listing.version:
        text = metadata.with_field(text, "Version", [str(version)])
        edits.append(Edit(metadata_file, f"set the version to {version}", "label"))
    is_renamed = bool(edits)
    if added := [line for line in requires if line not in listing.requires]:
        text = metadata.with_field(text, "Requires-Dist", requires)
        edits += [Edit(metadata_file, f"require {line}", "it is built against that") for line in added]
    rewrite = Rewrite(listing.filename)
    if edits:
        rewrite.files[metadata_file] = text
    if is_renamed:
        stem = f"{canonicalize_name(name).replace('-', '_')}-{version}"
        _old_name, _old_version, tags = listing.filename.split("-", 2)
        rewrite.filename = f"{stem}-{tags}"
        folders = {path.partition("/")[0] for path in listing.files if "/" in path}
        rewrite.renamed = {folder: f"{stem}.data" for folder in folders if folder.endswith(".data")}
        rewrite.renamed[listing.dist_info] = f"{stem}.dist-info"
    return rewrite, edits


def _add_suffix(name: str, suffix: str) -> str:
    if not suffix or canonicalize_name(name).endswith(f"-{suffix}"):
        return name
    return f"{name}-{suffix}"


def _add_label(version: Version, label: str) -> Version:
    """Return the version with the label. An existing local version, such as a commit's hash, stays in front."""
    if not label:
        return version
    normalised_label = Version(f"0+{label}").local
    if f".{normalised_label}." in f".{version.local}.":  # the project has put it there itself
        return version
    if version.local:
        return Version(f"{version}.{label}")
    return Version(f"{version}+{label}")


def _rename_in_requirement(line: str, old_name: str, name: str) -> str:
    """Return a requirement, renamed if it is on the package itself, as when `demo[all]` requires `demo[gpu]`."""
    requirement = Requirement(line)
    if name == old_name or canonicalize_name(requirement.name) != canonicalize_name(old_name):
        return line
    requirement.name = name
    return str(requirement)
