"""Fill in the templates of the workflows, and tell whether a user has edited the result.

A pin is what follows an action's name in `uses:`, which is a ref and perhaps a comment. The library is the repository
and the ref of cuwheel's own actions.

A workflow carries a stamp: a comment with its kind and a digest of its text. The digest leaves out what changes with no
edit to the jobs: line ends, pins, which Dependabot moves, the branches, and whether it runs for tags too. All of
those survive a refresh. The destinations are the places that a release workflow publishes to.
"""

import hashlib
import re
from collections.abc import Collection
from pathlib import Path

from cuwheel.init import yaml_text
from cuwheel.init.destinations import PublishDestination, keep_jobs_for
from cuwheel.init.library import UsesReference
from cuwheel.util.enums import StrEnum

_TEMPLATES = Path(__file__).parent / "templates"
_DIGEST_LENGTH = 12
_STAMP = re.compile(r"^# cuwheel init: (?P<kind>\w+) (?P<digest>\w+)", re.MULTILINE)
_TAGS_LINE = '\n    tags: ["**"]'  # it follows the branches, unless a release workflow builds the tags
_NO_TAGS_LINE = "\n    # The release workflow builds each tag."  # this then stands in its place
_BRANCHES = re.compile(
    rf"^(?P<branches>    branches: \[.*)({re.escape(_TAGS_LINE)}|{re.escape(_NO_TAGS_LINE)})?", re.MULTILINE
)
# GitHub reads each entry of `branches` as a pattern, which it calls a filter.
_SPECIAL_IN_A_FILTER = re.compile(r"[+!]")  # git allows none of the other special characters in a branch's name
_USES = re.compile(
    r"""
    (?P<key> ^[ -]* uses: [ ]+ ["']? )
    (?: (?P<repository> [\w.-]+/[\w.-]+ ) / (?=actions/jobs/) )?    # only for an action of the library
    (?P<action> [\w./-]+ )
    @ (?P<pin> (?P<ref> [^\s"']+ ) .* )
    """,
    re.MULTILINE | re.VERBOSE,
)


class WorkflowKind(StrEnum):
    """The workflows that `init` writes."""

    WHEELS = "wheels"  # builds and tests the wheels on pushes and pull requests
    SWEEP = "sweep"  # tries them each week with the newest CUDA and dependencies
    RELEASE = "release"  # publishes them for a tag, and each night adds those that the latest release lacks


def render(
    kind: WorkflowKind, library: UsesReference, branch: str, destinations: Collection[PublishDestination]
) -> str:
    """Return a new workflow."""
    branch_filter = _SPECIAL_IN_A_FILTER.sub(r"\\\g<0>", branch)
    triggers = f"    branches: [{yaml_text.quote(branch_filter)}]{_TAGS_LINE}"
    text = _BRANCHES.sub(lambda _: triggers, read_template(kind, destinations))
    return _pin(text, library, old_text="")


def refresh(
    kind: WorkflowKind, library: UsesReference, old_text: str, destinations: Collection[PublishDestination]
) -> str:
    """Return today's form of a workflow, with the pins and the branches that it has."""
    text = read_template(kind, destinations)
    if branches := _BRANCHES.search(old_text):
        text = _BRANCHES.sub(lambda _: branches[0], text)
    return _pin(text, library, old_text)


def without_tags(text: str) -> str:
    """Return the workflow that builds wheels as it is when a release workflow takes the tags."""
    return _BRANCHES.sub(lambda match: match["branches"] + _NO_TAGS_LINE, text)


def with_tags(text: str) -> str:
    """Return the workflow that builds wheels as it is when there is no release workflow."""
    return _BRANCHES.sub(lambda match: match["branches"] + _TAGS_LINE, text)


def leaves_tags_to_release(text: str) -> bool:
    """Return whether a workflow has the comment that `without_tags` leaves."""
    return _NO_TAGS_LINE in text


def read_template(kind: WorkflowKind, destinations: Collection[PublishDestination]) -> str:
    """Return a template with its stamp filled in."""
    text = (_TEMPLATES / f"{kind}.yml").read_text("utf-8")
    if kind == WorkflowKind.RELEASE:
        text = keep_jobs_for(destinations, text)
    return _STAMP.sub(f"# cuwheel init: {kind} {_digest(text)}", text)


def stamped_kind(text: str) -> str:
    """Return the kind that a workflow's stamp names, or an empty string if it has none."""
    stamp = _STAMP.search(text)
    if stamp is None:
        return ""
    return stamp["kind"]


def is_edited(text: str) -> bool:
    """Return whether a workflow holds something of the user's that `refresh` would lose."""
    stamp = _STAMP.search(text)
    if stamp is None or stamp["digest"] != _digest(text):
        return True
    steps = list(_USES.finditer(text))
    actions = {step["action"] for step in steps}
    pinned_actions = {(step["action"], step["pin"]) for step in steps}
    # `refresh` keeps only one pin for each action, and only one library.
    some_action_has_two_pins = len(pinned_actions) > len(actions)
    return some_action_has_two_pins or len(find_libraries(text)) > 1


def find_libraries(text: str) -> list[UsesReference]:
    """Return each library that a workflow uses, in order."""
    libraries = [UsesReference(step["repository"], step["ref"]) for step in _USES.finditer(text) if step["repository"]]
    return list(dict.fromkeys(libraries))


def non_blank_lines(text: str) -> list[str]:
    """Return the lines without what editors add and remove by themselves: empty lines, and spaces at the end."""
    return [line.rstrip() for line in text.splitlines() if line.strip()]


def _pin(text: str, library: UsesReference, old_text: str) -> str:
    """Return the template `text` with cuwheel's actions taken from `library`.

    Each action keeps the pin that it has in `old_text`, except an action of cuwheel's that came from another library.
    """
    old_steps = {step["action"]: step for step in _USES.finditer(old_text)}

    def pin_step(step: re.Match[str]) -> str:
        old = old_steps.get(step["action"])
        if not step["repository"]:
            return f"{step['key']}{step['action']}@{(old or step)['pin']}"
        pin = library.ref
        if old and UsesReference(old["repository"], old["ref"]) == library:
            pin = old["pin"]
        return f"{step['key']}{library.repository}/{step['action']}@{pin}"

    return _USES.sub(pin_step, text)


def _digest(text: str) -> str:
    text = _STAMP.sub("", text)
    text = _BRANCHES.sub(lambda _: f"branches{_TAGS_LINE}", text)
    text = _USES.sub(r"\g<key>\g<action>", text)
    return hashlib.sha256("\n".join(non_blank_lines(text)).encode()).hexdigest()[:_DIGEST_LENGTH]
