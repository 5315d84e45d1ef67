"""The toolkit from NVIDIA's packages on PyPI. They hold a compiler from CUDA 13 on."""

import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from cuwheel.catalog import libraries
from cuwheel.config import suggestion
from cuwheel.deps.release import Release
from cuwheel.deps.resolver import Resolver
from cuwheel.deps.store import Store
from cuwheel.deps.uv import UnresolvableError
from cuwheel.errors import InputError, MachineError
from cuwheel.wheel.target import Target

log = logging.getLogger(__name__)
META = "cuda-toolkit"
# nvcc's own requirements are unbounded, and it cannot compile with a newer nvvm. Naming each part pins them all.
COMPILER = ("nvcc", "cudart", "cccl", "crt", "nvvm")


def resolve(version: str, components: Sequence[str], store: Store) -> dict[str, Release]:
    """The newest toolkit that matches and can be installed, by component. META is among them."""
    target = Target.chosen()
    resolver = Resolver(store, target)
    resolver.constraints = []  # those are for the wheel's dependencies
    wanted = SpecifierSet(f"=={version}.*" if version else f">={libraries.FIRST_WITHOUT_SUFFIX}")
    offered = resolver.releases(META, wanted)
    if not offered:
        known = ", ".join(
            dict.fromkeys(f"{r.version.major}.{r.version.minor}" for r in resolver.releases(META, SpecifierSet(">=13")))
        )
        if not known:
            raise MachineError(f"the package index has no {META}, and no CUDA {version} is in the cache")
        raise InputError(f"there is no CUDA {version} on the package index; it has {known}")
    listing = store.listing(offered[-1]) or store.facts(offered[-1]).listing
    for component in components:
        if component not in listing.extras:
            raise InputError(
                f"CUDA {offered[-1].version} has no component {component!r};"
                f" {suggestion(component, list(listing.extras))}"
            )
    try:
        releases = resolver.resolve([Requirement(f"{META}[{','.join(components)}]{wanted}")]).items
    except UnresolvableError as error:
        raise MachineError(f"CUDA {version or 'latest'} cannot be installed from the package index: {error}") from None
    # An extra also brings what its component needs, so a package is named after the smallest extra that has it.
    groups = {extra: target.active(listing.requirements, [extra]) for extra in listing.extras}
    names = {
        canonicalize_name(r.name): extra
        for extra in sorted(groups, key=lambda e: -len(groups[e]))
        for r in groups[extra]
    }
    return {names.get(canonicalize_name(release.name), release.name): release for release in releases}


def unpack(releases: dict[str, Release], folder: Path, store: Store) -> Path:
    """Install into `folder`, verifying each hash that the index gives. Returns the toolkit's root."""
    log.info("installing %s", ", ".join(name for name in releases if name != META))
    hashed = all(release.sha256 for release in releases.values())
    lines = (f"{r.name}=={r.version}" + f" --hash=sha256:{r.sha256}" * hashed for r in releases.values())
    (folder / "lock.txt").write_text("\n".join(lines))
    outcome = store.uv.run(
        "pip",
        "install",
        "--no-deps",
        "--no-build",
        "--python",
        sys.executable,
        "--target",
        folder / "site",
        "-r",
        (folder / "lock.txt").as_uri(),
    )
    if outcome.code:
        raise MachineError(f"the toolkit could not be installed:\n{outcome.tail(8)}")
    return folder / "site" / "nvidia" / f"cu{releases[META].version.major}"
