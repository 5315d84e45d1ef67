"""The toolkit commands that ask the sources."""

from dataclasses import replace
from pathlib import Path

from cuwheel.catalog.components import Wanted
from cuwheel.catalog.versions import numbers, parse_cuda, starts_with
from cuwheel.config import Settings
from cuwheel.deps import toolkit_lock
from cuwheel.deps.store import WheelStore
from cuwheel.deps.toolkit_files import Offer
from cuwheel.errors import InputError, MachineError
from cuwheel.results import Available, Result, Status
from cuwheel.storage.files import locked
from cuwheel.toolkit import choose, shelf_of
from cuwheel.toolkit.cache import Installed
from cuwheel.toolkit.fetch import Fetcher
from cuwheel.toolkit.source import Source, newest_first
from cuwheel.util.text import counted
from cuwheel.util.threads import in_parallel
from cuwheel.wheel.target import Target

LOCK = "cuwheel-toolkit.lock"


class _Session:
    def __init__(self, settings: Settings, store: WheelStore | None = None) -> None:
        self.settings, self.store, self.target = (
            settings,
            store or WheelStore(settings.index_options),
            Target.chosen(settings.platform),
        )
        self.platform = f"{self.target.system}-{self.target.machine}"
        self.fetcher = Fetcher(shelf_of(settings), self.target, lambda: self.store.client)

    def sources(self, names: tuple[str, ...]) -> list[Source]:
        return choose.sources(names, self.store, self.target)

    def choose(self, version: str, wanted: Wanted) -> Offer:
        return choose.Chooser(self.sources(self.settings.sources), version, wanted).choose(
            self.settings.source == "auto"
        )


def install(version: str, wanted: Wanted, settings: Settings, store: WheelStore | None) -> tuple[Installed, str]:
    """Also returns where it came from, in words."""
    session = _Session(settings, store)
    if settings.lock:
        offer = _locked(Path(settings.lock), session.platform, version, wanted)
        sources = {one.name: one for one in session.sources(tuple({one.source for one in offer.artifacts}))}
        installed = session.fetcher.install(offer, lambda artifact: sources[artifact.source].find(artifact))
    else:
        offer = session.choose(version, wanted)
        installed = session.fetcher.install(offer)
    how = f"{installed.source}; {session.fetcher.downloaded / 1e6:.0f} MB downloaded"
    unverified = sum(not one.sha256 for one in offer.artifacts)
    return installed, how + f"; the source gave no hash for {counted(unverified, 'file')}" * bool(unverified)


def release_of(version: str, settings: Settings, store: WheelStore | None) -> str:
    session = _Session(settings, store)
    if settings.lock:
        return _locked(Path(settings.lock), session.platform, version, Wanted.of(())).version
    return session.choose(version, Wanted.of(())).version


def _locked(path: Path, platform: str, version: str, wanted: Wanted) -> Offer:
    offers = toolkit_lock.read(path)
    if platform not in offers:
        raise InputError(f"{path} has {', '.join(offers) or 'nothing'}, and not {platform}; lock again with --platform")
    offer = offers[platform]
    if not starts_with(offer.version, version):
        raise InputError(f"{path} locks CUDA {offer.version}, and {version} was asked for")
    if lacking := [
        n for n in wanted.required if n not in offer.components or not wanted.allows(n, offer.components[n])
    ]:
        raise InputError(f"{path} does not have {', '.join(lacking)} as asked for; lock again with --components")
    return offer


def write_lock(version: str, settings: Settings, result: Result) -> None:
    """The platform may be a list. Only a file whose source gives no hash is downloaded."""
    with result.step("lock") as step:
        path, leading, offers = Path(settings.lock or LOCK), parse_cuda(version), {}
        if path.exists():
            toolkit_lock.read(path)  # any other file is not overwritten
        for session in (_Session(replace(settings, platform=name)) for name in settings.platform.split(",")):
            offer = session.choose(leading, Wanted.of(settings.components))
            with locked(session.fetcher.shelf.top / "prune.lock", shared=True):
                unhashed = Offer(offer.version, tuple(one for one in offer.artifacts if not one.sha256))
                files = [*session.fetcher.parts(unhashed, lambda one: one), *(a for a in offer.artifacts if a.sha256)]
            offers[session.platform] = replace(offer, artifacts=tuple(in_parallel(session.fetcher.sized, files)))
        toolkit_lock.write(path, offers)
        result.lock = str(path)
        step.reason = "; ".join(
            f"CUDA {o.version} for {name}, {counted(len(o.artifacts), 'file')}" for name, o in offers.items()
        )


def list_releases(version: str, settings: Settings, result: Result) -> None:
    """A source that cannot be asked is reported as skipped."""
    session, leading = _Session(settings), parse_cuda(version or "latest")
    found: dict[str, list[str]] = {}
    for source in session.sources(settings.sources):
        with result.step(source.name) as step:
            try:
                versions = newest_first(source.versions(), leading)
            except MachineError as error:
                step.status, step.reason = Status.SKIPPED, str(error)
                continue
            step.reason = counted(len(versions), "release")
            for one in versions:
                found.setdefault(one, []).append(source.name)
    installed = [one for one in session.fetcher.shelf if starts_with(one.version, leading)]
    result.available = [
        Available(one, tuple(found.get(one, ())), tuple(kept.root for kept in installed if kept.version == one))
        for one in sorted({*found, *(kept.version for kept in installed)}, key=numbers, reverse=True)
    ]
    if all(step.status == Status.SKIPPED for step in result.steps) and not installed:
        raise MachineError("no source could be asked")
