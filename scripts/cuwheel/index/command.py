"""The entry function of `cuwheel index`, which adds wheels to a static package index, or yanks some.

A `WheelToAdd` is a wheel that is to be listed, and `IndexContents` is the index's list of wheels. The `WheelStore`
downloads wheels and caches what was read from them.

To yank a wheel is to mark it as PEP 592 says. A variant is a copy of a wheel in the form of PEP 825, which an installer
chooses by the machine's GPU and driver. The "people page" is index.html, on which users find their wheel.
"""

import dataclasses
import urllib.parse
from collections.abc import Iterable, Sequence
from pathlib import Path

from cuwheel.config import Settings
from cuwheel.deps.locate import as_string_list, locate_wheels
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError
from cuwheel.index.contents import IndexContents
from cuwheel.index.folder import IndexFolder
from cuwheel.index.gpu_tests import GpuTestReports
from cuwheel.index.people_page import make_people_page
from cuwheel.index.reading import WheelToAdd, read_local_wheel
from cuwheel.index.releases import ReleaseReader, ReleaseWheels
from cuwheel.index.simple_pages import make_simple_pages
from cuwheel.index.variants import add_variants, explain_needless_variants
from cuwheel.listed.manifest import MANIFEST_FILE, ListedWheel, identity_of
from cuwheel.remote.github_releases import GitHubReleases, token_from_environment
from cuwheel.remote.urls import is_remote, without_credentials
from cuwheel.results import IndexUpdate, Result
from cuwheel.util.text import count_with_noun, list_first_few

_NO_BASE_URL = "none"  # as --base-url, it asks for copies, also of the wheels that are listed as lying elsewhere


def index(
    wheels: Iterable[str],
    folder: Path,
    settings: Settings,
    result: Result | None = None,
    *,
    from_releases: Iterable[str] = (),
    reports: Iterable[str] = (),
    replace: bool = False,
    yank: Iterable[str] = (),
    yank_reason: str = "",
    unyank: Iterable[str] = (),
    token: str = "",
) -> Result:
    """Add wheels to the index in a folder, and yank or unyank those that match. If any is refused, nothing changes.

    `from_releases` are the tags of GitHub Releases whose wheels are listed too. Without `token`, that of GH_TOKEN or
    GITHUB_TOKEN is used, if there is one. `reports` say on which GPUs the wheels were tested. `replace` lets a wheel
    take the place of a listed one that has its name and other bytes.
    """
    result = result or Result()
    tags = as_string_list(from_releases)
    reports = as_string_list(reports)
    wheels = as_string_list(wheels)
    yank = as_string_list(yank)
    unyank = as_string_list(unyank)
    base_url = "" if settings.base_url == _NO_BASE_URL else settings.base_url
    with result.step("index") as step:
        _validate_base_url(base_url)
        if yank_reason and not yank:
            raise InputError("--yank-reason has no effect without --yank")
        if yank or unyank:
            _require_index_to_yank_in(Path(folder), wheels, tags)
        github = None
        if tags:
            github = GitHubReleases(token=token or token_from_environment(), repository=settings.repository)
        gpu_reports = GpuTestReports(reports)
        index_folder = IndexFolder(Path(folder))
        index_folder.read()  # to refuse a folder before any slow work
        store = WheelStore(settings.package_source_options)
        located = locate_wheels(wheels, store)
        local = [read_local_wheel(wheel.path, store, base_url) for wheel in located]
        _refuse_namesakes(local)

        # A release is read under the lock too. Otherwise an older view of it could undo what another run has listed.
        with index_folder.locked(), store.cache.scratch() as scratch:
            before = index_folder.read()
            contents = IndexContents(before)
            releases = []
            if github:
                reader = ReleaseReader(github, store, contents, {one.wheel.sha256: one for one in local})
                releases = [reader.read(tag) for tag in dict.fromkeys(tags)]
            if not settings.base_url:
                local = [_keep_address(addition, contents, releases) for addition in local]
            warnings = _add_wheels(contents, local, releases, may_replace=replace)
            if not settings.base_url:
                warnings += _warn_of_first_copies(before, contents.copies)
            if reports:
                warnings += _add_tests(contents, gpu_reports)
            for selector in unyank:
                contents.set_yanked(selector, reason=None)
            for selector in yank:
                contents.set_yanked(selector, reason=yank_reason)
            if settings.variants:
                sources = {wheel.sha256: index_folder.root / wheel.path for wheel in before if not wheel.url}
                sources |= {one.wheel.sha256: one.source for one in local if one.source}
                warnings += add_variants(contents, sources, scratch, store)
                # A wheel with no CUDA and no local version gets no variant, as every installer finds it anyway.
                warnings += explain_needless_variants(one.wheel for one in local)
            contents.remove_orphaned_variants()

            after = contents.wheels
            pages = make_simple_pages(after, emptied_folders=index_folder.list_project_folders())
            pages["index.html"] = make_people_page(after, torch_index_url=_choose_torch_index(settings.torch_index_url))
            index_folder.write(after, contents.copies, pages)
            index_folder.delete_unlisted(before, after)

        result.index = _describe_update(index_folder.root, before, after)
        result.warn(warnings)
        step.reason = _summarise(result.index)
    return result


def _require_index_to_yank_in(folder: Path, wheels: Sequence[str], tags: Sequence[str]) -> None:
    """Raise if the index is given in the place of a wheel, or if there is none and this run would not make one."""
    for operand in map(Path, wheels):
        if (operand / MANIFEST_FILE).is_file() and operand.resolve() != folder.resolve():
            raise InputError(f"{operand} is an index, and was given as a folder of wheels; give it as -o {operand}")
    if not wheels and not tags and not (folder / MANIFEST_FILE).exists():
        raise InputError(f"there is no index in {folder}, as it has no {MANIFEST_FILE}; give the index's folder as -o")


def _keep_address(addition: WheelToAdd, contents: IndexContents, releases: Sequence[ReleaseWheels]) -> WheelToAdd:
    """Return a wheel with the address that it is listed under, so that a forgotten --base-url does not move it."""
    listed = contents.find(addition.wheel.filename)
    if listed is None or listed.sha256 != addition.wheel.sha256:
        return addition
    if any(release.name == listed.release for release in releases):  # that release says whether it still has the wheel
        return addition
    return dataclasses.replace(addition, wheel=dataclasses.replace(addition.wheel, url=listed.url))


def _warn_of_first_copies(before: Sequence[ListedWheel], copies: Sequence[WheelToAdd]) -> list[str]:
    """Return a warning if wheels are copied into an index whose others all lie elsewhere."""
    originals = [wheel for wheel in before if not wheel.variant_of]
    if not copies or not originals or not all(wheel.url for wheel in originals):
        return []
    names = list_first_few([copy.wheel.filename for copy in copies])
    return [f"the index's other wheels lie elsewhere, and these are copied into it for want of --base-url: {names}"]


def _add_wheels(
    contents: IndexContents, local: Sequence[WheelToAdd], releases: Sequence[ReleaseWheels], *, may_replace: bool
) -> list[str]:
    """List the wheels, drop those that a release no longer has, and return warnings."""
    released = [addition for release in releases for addition in release.additions]
    released_hashes = {addition.wheel.sha256 for addition in released}
    additions = [*released, *(addition for addition in local if addition.wheel.sha256 not in released_hashes)]
    _refuse_namesakes(additions)
    warnings = [warning for release in releases for warning in release.warnings]
    for addition in additions:
        if addition.wheel.is_misnamed and not contents.find(addition.wheel.filename):
            warnings.append(
                f"the version in the metadata of {addition.wheel.filename} is not that of its name, so pip takes it"
                " only by its address, which the page gives; a build with --label sets both"
            )
        contents.add(addition, may_replace=may_replace)
    release_names = {release.name for release in releases}
    contents.keep_only(lambda wheel: wheel.release not in release_names or wheel.sha256 in released_hashes)
    return warnings


def _add_tests(contents: IndexContents, reports: GpuTestReports) -> list[str]:
    """Record on which GPUs the listed wheels were tested, and return warnings."""
    reported = list(filter(reports.has, contents.wheels))
    for wheel in reported:
        contents.put(reports.add_to(wheel))
    if not reported:
        return [
            "no report has the hash of a listed wheel; give those of `cuwheel ship` or `smoke` for these very files"
        ]
    return []


def _choose_torch_index(torch_index_url: str) -> str:
    """Return the address of torch's builds that a public page can name: one without a login, and no folder."""
    if is_remote(torch_index_url):
        return without_credentials(torch_index_url)
    return Settings().torch_index_url


def _validate_base_url(url: str) -> None:
    if not url:
        return
    try:
        parts = urllib.parse.urlsplit(url)
    except ValueError:
        parts = urllib.parse.urlsplit("")
    is_on_server = url.startswith(("http://", "https://")) and bool(parts.netloc)
    if not (is_on_server or url.startswith("file:")) or any(character in url for character in "?# "):
        raise InputError("--base-url must be the address of a folder, such as https://example.org/wheels")
    if "@" in parts.netloc:
        raise InputError("--base-url has a login in it, which every reader of the index would see")


def _refuse_namesakes(additions: Iterable[WheelToAdd]) -> None:
    """Raise if two different wheels would be listed under one name."""
    first_by_identity: dict[object, WheelToAdd] = {}
    for addition in additions:
        first = first_by_identity.setdefault(identity_of(addition.wheel.filename), addition)
        if first.wheel.sha256 != addition.wheel.sha256:
            raise InputError(
                f"{first} and {addition} have one name and other bytes; give each a label, with --label"
                " when it is built"
            )


def _describe_update(root: Path, before: Sequence[ListedWheel], after: Sequence[ListedWheel]) -> IndexUpdate:
    earlier = {identity_of(wheel.filename): wheel for wheel in before}
    update = IndexUpdate(str(root), len(after), indexes=sorted({wheel.index_folder for wheel in after}))
    for wheel in after:
        old = earlier.pop(identity_of(wheel.filename), None)
        was_yanked = old is not None and old.yanked is not None
        if old is None:
            update.added.append(wheel.filename)
        elif old.sha256 != wheel.sha256:
            update.replaced.append(wheel.filename)
        elif was_yanked and wheel.yanked is None:
            update.unyanked.append(wheel.filename)
        if old and old.sha256 == wheel.sha256 and old.url != wheel.url:
            update.moved.append(wheel.filename)
        if wheel.yanked is not None and not was_yanked:
            update.yanked.append(wheel.filename)
    update.removed = [wheel.filename for wheel in earlier.values()]
    return update


def _summarise(update: IndexUpdate) -> str:
    """Return a line such as `2 added, 1 yanked; site lists 7 wheels`."""
    changes = [f"{len(filenames)} {verb}" for verb, filenames in update.changes.items() if filenames]
    return f"{', '.join(changes) or 'nothing new'}; {update.folder} lists {count_with_noun(update.wheels, 'wheel')}"
