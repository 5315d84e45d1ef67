"""Make the variants of PEP 825, by which an installer itself chooses the wheel that suits the driver and the GPU.

A variant is a copy of a wheel. Its version has no label such as `+cu128`. Its file name ends in a "variant label"
instead, which stands for a set of "properties". Those are in the wheel's variant.json, and the index has one file with
the properties of all the variants of a version. The `nvidia` properties are those of NVIDIA's provider plugin.

`IndexContents` is the index's list of wheels, and a `WheelToAdd` is one that is to be listed. A wheel's `needs` say
what it needs of a machine. An "offer" is a listed wheel that can be recommended to users, and `rank_wheel_offers`
returns those in the order in which the install page prefers them.

A wheel's `facts` are what was read from it: its metadata, its binaries' links and symbols, and its Python imports. Its
`listing` has its name, version, requirements and file names.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from cuwheel.catalog import gpus, releases
from cuwheel.deps.release import Release
from cuwheel.deps.store import WheelStore
from cuwheel.index.contents import IndexContents
from cuwheel.index.reading import WheelToAdd
from cuwheel.listed.manifest import ListedWheel, MachineNeeds
from cuwheel.listed.offers import TORCH_MINORS, find_torches, rank_wheel_offers
from cuwheel.listed.variant_json import Properties, VariantJson
from cuwheel.storage.files import sha256_of
from cuwheel.util.text import list_first_few
from cuwheel.wheel import metadata, rewrite
from cuwheel.wheel.archive import WheelArchive

# By namespace, the most important first.
_PROVIDERS = {
    "nvidia": {
        "requires": ["nvidia-variant-provider>=0.0.1,<1.0.0"],
        "plugin-api": "nvidia_variant_provider.plugin:NvidiaVariantPlugin",
    },
    # PEP 850 has `abi_dependency` for this, but uv 0.14 passes over every variant that uses it. With a fixed list,
    # the newest torch is preferred, and the variant's own requirement then holds torch to it.
    "torch": {"static-properties": {"version": list(reversed(TORCH_MINORS))}},
}
_NULL_LABEL = "null"  # of the variant without properties, which suits every machine
_LABEL_HASH_LENGTH = 8


def add_variants(contents: IndexContents, sources: Mapping[str, Path], scratch: Path, store: WheelStore) -> list[str]:
    """List a variant of each wheel that has none yet, and return warnings.

    `sources` has the wheels' files on this machine, by their hashes. The variants are written into `scratch`.
    """
    wheels_by_hash = {wheel.sha256: wheel for wheel in contents.wheels}
    hashes_with_variant = {wheel.variant_of for wheel in wheels_by_hash.values()}
    warnings = []
    absent = []
    for offer in rank_wheel_offers(wheels_by_hash.values()):  # the best first, as two may come to the same variant
        wheel = contents.find(offer.filename)
        assert wheel is not None
        filename = _name_variant(wheel)
        if not filename or wheel.sha256 in hashes_with_variant:
            continue
        taken = contents.find(filename)
        if taken and (not taken.variant_of or taken.variant_of in wheels_by_hash):
            rival = wheels_by_hash.get(taken.variant_of, taken)
            warnings.append(f"{wheel.filename} gets no variant: no property tells it from {rival.filename}")
        elif wheel.sha256 in sources:
            # If the name is taken, it is by the variant of a wheel that this one has replaced.
            contents.add(_make_variant(wheel, sources[wheel.sha256], scratch, store), may_replace=True)
        else:
            absent.append(wheel.filename)
    if absent:
        warnings.append(f"a variant is made from a wheel's file, and these were not given: {list_first_few(absent)}")
    return warnings


def explain_needless_variants(wheels: Iterable[ListedWheel]) -> list[str]:
    """Return a warning for the wheels to which a variant would add nothing."""
    needless = [wheel.filename for wheel in wheels if not wheel.variant_json and not _name_variant(wheel)]
    if not needless:
        return []
    return [
        f"a wheel with no CUDA and no label needs no variant, as every installer finds it: {list_first_few(needless)}"
    ]


def _name_variant(wheel: ListedWheel) -> str:
    """Return the file name of a wheel's variant, or an empty string if a variant would add nothing to the wheel."""
    name = wheel.name
    properties = _find_properties(wheel.needs)
    if not properties and not name.version.local:
        return ""
    build_tag = name.stem.split("-")[2:]
    parts = [_stem_of(wheel), *build_tag, name.python, name.abi, name.platform, _make_label(wheel.needs, properties)]
    return "-".join(parts) + ".whl"


def _make_variant(wheel: ListedWheel, source: Path, folder: Path, store: WheelStore) -> WheelToAdd:
    """Write the variant of the wheel at `source` into a folder."""
    facts = store.facts(Release.at(str(source)))
    archive = WheelArchive(source)
    dist_info = facts.listing.dist_info
    properties = _find_properties(wheel.needs)
    label = _make_label(wheel.needs, properties)
    variant_json = VariantJson({label: properties}, list(_PROVIDERS), _PROVIDERS).format()
    new_metadata = metadata.with_field(archive.read(f"{dist_info}/METADATA"), "Version", [wheel.name.version.public])
    torch_requirement = f"torch{wheel.needs.torch}"
    if "torch" in properties and torch_requirement not in facts.listing.requires:  # only its label may have said so
        new_metadata = metadata.with_field(new_metadata, "Requires-Dist", [*facts.listing.requires, torch_requirement])

    changes = rewrite.Rewrite(_name_variant(wheel))
    changes.files = {f"{dist_info}/METADATA": new_metadata, f"{dist_info}/variant.json": variant_json.encode()}
    top_folders = {member.partition("/")[0] for member in archive.members if "/" in member}
    changes.renamed = {name: f"{_stem_of(wheel)}.data" for name in top_folders if name.endswith(".data")}
    changes.renamed[dist_info] = f"{_stem_of(wheel)}.dist-info"
    path = rewrite.write(archive, facts, changes, folder, store.cache)

    variant = replace(
        wheel,
        filename=path.name,
        sha256=sha256_of(path),
        size=path.stat().st_size,
        url="",
        subfolder="",
        release="",
        asset_id=0,
        metadata_sha256=hashlib.sha256(new_metadata).hexdigest(),
        is_misnamed=False,
        variant_json=variant_json,
        variant_of=wheel.sha256,
    )
    return WheelToAdd(variant, path, new_metadata)


def _find_properties(needs: MachineNeeds) -> Properties:
    """Return the properties of a wheel with these needs."""
    properties = {}
    if needs.cuda:
        driver = _choose_driver(needs)
        properties["nvidia"] = {"cuda_version_lower_bound": [releases.cuda_of_driver(driver)]}
        if needs.gpus:
            properties["nvidia"]["sm_arch"] = _list_architectures(needs, driver)
    torches = find_torches(needs.torch)
    if torches and TORCH_MINORS[-1] not in torches:  # a range with no end is left to the wheel's requirement
        properties["torch"] = {"version": sorted(torches)}
    return properties


def _choose_driver(needs: MachineNeeds) -> int:
    """Return the one lower bound that a variant has for all its GPUs.

    That is the oldest driver that runs the wheel. But PTX may need a newer one. If more GPUs depend on such PTX than
    run with the oldest driver, the newer one serves more users.
    """
    if not needs.gpus:
        return needs.driver
    oldest = min(needs.gpus.values())
    newer = [driver for arch, driver in needs.gpus.items() if driver > max(oldest, gpus.parse(arch).driver)]
    if len(newer) > list(needs.gpus.values()).count(oldest):
        return max(newer)
    return oldest


def _list_architectures(needs: MachineNeeds, driver: int) -> list[str]:
    """Return the values of `sm_arch` for the GPUs that run a wheel with each of their drivers from this one on."""
    values = []
    for arch, needed_driver in (needs.gpus or {}).items():
        gpu = gpus.parse(arch)
        if needed_driver <= max(driver, gpu.driver):
            # The provider ranks `virtual` below `real`, and knows it only for the first GPU of a generation.
            is_virtual = arch in needs.jit_gpus and gpu.sm % 10 == 0
            values.append(f"{gpu.sm}_virtual" if is_virtual else f"{gpu.sm}_real")
    return sorted(values)


def _make_label(needs: MachineNeeds, properties: Properties) -> str:
    """Return a label such as `cu12_1a2b3c4d`. With the hash, one label never stands for two sets of properties."""
    if not properties:
        return _NULL_LABEL
    digest = hashlib.sha256(json.dumps(properties, sort_keys=True).encode()).hexdigest()
    prefix = "cpu"
    if needs.cuda:
        prefix = "cu" + properties["nvidia"]["cuda_version_lower_bound"][0].partition(".")[0]
    return f"{prefix}_{digest[:_LABEL_HASH_LENGTH]}"


def _stem_of(wheel: ListedWheel) -> str:
    return f"{wheel.name.name.replace('-', '_')}-{wheel.name.version.public}"
