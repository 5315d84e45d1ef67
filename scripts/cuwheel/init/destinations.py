"""The places that a release workflow publishes to, and the jobs that each one needs.

Every such workflow uploads to GitHub Releases, since that is where the index's wheels lie, and where a later run sees
what is missing. A workflow's text shows its other destinations by its jobs.
"""

import re
from collections.abc import Collection, Iterable

from cuwheel.config import kinds
from cuwheel.errors import InputError
from cuwheel.init import yaml_text
from cuwheel.util.enums import StrEnum


class PublishDestination(StrEnum):
    """The values of `init --publish-to`."""

    RELEASES = "releases"
    PAGES = "pages"
    PYPI = "pypi"
    NONE = "none"  # there is to be no release workflow


_OPTIONAL_JOBS = {PublishDestination.PAGES: "index", PublishDestination.PYPI: "pypi"}


def parse_destinations(words: Iterable[str] | str) -> frozenset[PublishDestination]:
    """Return the destinations that --publish-to names."""
    texts = [words] if isinstance(words, str) else list(words)
    # `kinds` has the parsers of settings. WORDS splits a list into words, and `one_of` takes a value of an enum.
    choice = kinds.one_of(PublishDestination)
    destinations = frozenset(choice.parse(word, "--publish-to") for word in kinds.WORDS.parse(texts, "--publish-to"))
    if PublishDestination.NONE in destinations and len(destinations) > 1:
        raise InputError("--publish-to: `none` does not go with a destination")
    return destinations


def find_destinations(workflow: str) -> frozenset[PublishDestination]:
    """Return the destinations whose jobs a release workflow has."""
    jobs = (yaml_text.parse_table(workflow) or {}).get("jobs")
    if not isinstance(jobs, dict):
        jobs = {}
    optional = [destination for destination, job in _OPTIONAL_JOBS.items() if job in jobs]
    return frozenset([PublishDestination.RELEASES, *optional])


def find_unwanted_jobs(workflow: str, destinations: Collection[PublishDestination]) -> dict[PublishDestination, str]:
    """Return the jobs of a release workflow that publish to other places than these, by their place."""
    found = find_destinations(workflow)
    return {place: job for place, job in _OPTIONAL_JOBS.items() if place in found and place not in destinations}


def keep_jobs_for(destinations: Collection[PublishDestination], template: str) -> str:
    """Return the release workflow's template without the jobs of the other destinations."""
    for destination, job in _OPTIONAL_JOBS.items():
        if destination not in destinations:
            template = re.sub(rf"(?m)^  {job}:\n(    .*\n)+\n", "", template)
            template = re.sub(rf"(?m)^(    needs: \[.*), {job}\b", r"\1", template)
    return template
