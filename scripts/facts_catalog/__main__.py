"""Download the wheels that the shipped facts lack, one at a time, and add what is read from each.

A wheel's "facts" are all that cuwheel reads from it. The "shipped" ones come with cuwheel, and spare its users the
download. A `Release` is one wheel on the package index. A run that is stopped keeps what it has added.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

from cuwheel import config
from cuwheel.deps.release import Release
from cuwheel.deps.store import WheelStore
from cuwheel.storage.cache import Cache
from cuwheel.storage.files import sha256_of
from cuwheel.wheel.shipped_facts import ShippedFacts
from facts_catalog.selection import Selection


def main() -> None:
    """Add facts by way of an empty cache, so that none come from an earlier version of the reader."""
    arguments = _parse_arguments()
    options = config.load({}).package_source_options
    with options.cache.scratch() as folder:
        _add_facts(arguments, WheelStore(replace(options, cache=Cache(folder))))


def _add_facts(arguments: argparse.Namespace, store: WheelStore) -> None:
    """Add the wheels that are always covered, and then others until the time is up."""
    shipped = ShippedFacts(arguments.folder)
    selection = Selection(store)

    def add(release: Release) -> None:
        if not release.name.startswith(arguments.only):
            return
        sha256 = release.sha256 or sha256_of(store.file(release))
        if arguments.again or not shipped.has(release.filename, sha256):
            print(release.filename, flush=True)
            # A new store, since one keeps in memory all that it has read.
            reader = WheelStore(store.options)
            facts = reader.read_facts_afresh(release) if arguments.again else reader.facts(release)
            shipped.add(facts, sha256)

    required = [*selection.list_required(), *selection.torch_wheels]
    for python in arguments.python:
        required += selection.list_torch_wheels(python)
    if arguments.again:
        for release in selection.list_torch_for_other_pythons():
            if shipped.has(release.filename, release.sha256):
                required.append(release)
    for release in dict.fromkeys(required):
        add(release)
    # The further wheels of NVIDIA's that `cuwheel check` reads when it is given torch.
    for release in selection.find_read_by_checks_of_torch():
        if release not in required:
            required.append(release)
            add(release)

    deadline = time.monotonic() + 60 * arguments.more_minutes
    for release in selection.list_optional():
        if time.monotonic() >= deadline:
            break
        if release not in required:
            add(release)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/facts.py", description=__doc__.partition("\n")[0])
    parser.add_argument("--folder", type=Path, default=ShippedFacts().folder, help="where to write")
    parser.add_argument("--only", default="", metavar="PREFIX", help="only the packages whose names start so")
    parser.add_argument("--python", action="append", default=[], metavar="X.Y", help="also torch for this Python")
    parser.add_argument("--again", action="store_true", help="read the wheels that are covered already, too")
    parser.add_argument(
        "--more-minutes",
        type=float,
        default=0,
        metavar="N",
        help="then go on for this long with NVIDIA's other releases, and with torch for other Pythons",
    )
    return parser.parse_args()


if __name__ == "__main__":
    main()
