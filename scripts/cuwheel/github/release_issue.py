"""Keep one GitHub issue for the scheduled runs of a release workflow: open while a release lacks wheels, and no longer.

The body starts with a hidden header, `<!-- cuwheel-release NAME NEWS -->`. NAME is a hash of the action's input `name`.
NEWS is a hash of what is wrong, so that a comment is added only when that changes. A `Failure` is a build whose
wheels did not get into the release, and its `cell` is that build's id in the matrix.
"""

from collections.abc import Sequence
from typing import NamedTuple

from cuwheel.github.own_issue import LONGEST_BODY, LONGEST_TITLE, ManagedIssue, link_to_run
from cuwheel.github.release_failures import HOW_TO_RETRY, MOST_ATTEMPTS, Failure
from cuwheel.remote.github_api import GitHubApi
from cuwheel.render.markdown_syntax import escape, format_table
from cuwheel.render.table import Table
from cuwheel.storage.cache import make_cache_key
from cuwheel.util.text import count_with_noun

LABEL = "cuwheel-release"
_NO_NEWS = "cured"  # stands for NEWS in the header while nothing is wrong


class IssueUpdate(NamedTuple):
    """What became of the issue."""

    number: str  # empty if there is none
    description: str


def update_issue(
    api: GitHubApi, *, name: str, tag: str, failures: Sequence[Failure], problems: Sequence[str]
) -> IssueUpdate:
    """Open, edit, reopen or close the issue. `problems` are sentences about what is wrong besides the builds."""
    header_start = f"<!-- {LABEL} {make_cache_key(name)[:8]} "
    own_issue = ManagedIssue(api, label=LABEL, header_start=header_start)
    issue = own_issue.find(also_unlabelled=True)
    reported_news = issue["body"].removeprefix(header_start).partition(" ")[0] if issue else _NO_NEWS
    number = issue["number"] if issue else 0

    if not failures and not problems:
        if reported_news == _NO_NEWS:
            return IssueUpdate(str(number or ""), "nothing is missing")
        fields = {"body": issue["body"].replace(f"{header_start}{reported_news}", f"{header_start}{_NO_NEWS}", 1)}
        if issue["state"] == "open":
            own_issue.comment(number, "Nothing is missing any more.")
            fields |= {"state": "closed", "state_reason": "completed"}
        own_issue.edit(number, fields)
        return IssueUpdate(str(number), f"closed #{number}")

    # A build's last attempt is news, and those before it are not.
    builds = sorted(f"{failure.cell} {failure.attempts >= MOST_ATTEMPTS}" for failure in failures)
    news = make_cache_key(tag, *builds, *problems)[:8]
    title = "The release workflow has failed"
    if failures:
        title = f"The release {tag} lacks the wheels of {count_with_noun(len(failures), 'build')}"
    body = f"{header_start}{news} -->\n\n{_describe(failures, problems)}"
    if issue is None:
        number = own_issue.create(title=title, body=body)["number"]
        return IssueUpdate(str(number), f"opened #{number}")
    if news == reported_news:  # whoever has closed it by hand knows of this
        return IssueUpdate(str(number), f"#{number} is up to date")
    own_issue.comment(number, f"{escape(title)}. The description has the details.")  # an edit notifies nobody
    own_issue.edit(number, {"title": title[:LONGEST_TITLE], "body": body, "state": "open"})
    return IssueUpdate(str(number), f"updated #{number}")


def _describe(failures: Sequence[Failure], problems: Sequence[str]) -> str:
    paragraphs = [escape(problem) for problem in problems]
    footer = f"The workflow keeps this issue, and closes it when nothing is missing.{link_to_run()}"
    if failures:
        rows = [[failure.versions, failure.reason, _describe_future(failure)] for failure in failures]
        paragraphs.append(format_table(Table(["build", "what happened", "next"], rows)))
        footer = (
            f"A build is tried in {MOST_ATTEMPTS} runs. After that, {HOW_TO_RETRY}. To do without its wheels, `exclude`"
            f" it in the default branch's matrix file.\n\n{footer}"
        )
    text = "\n\n".join(paragraphs)
    if len(text) > LONGEST_BODY:
        text = text[:LONGEST_BODY].rpartition("\n")[0] + "\n\nThe run's summary has the rest."
    return f"{text}\n\n{footer}"


def _describe_future(failure: Failure) -> str:
    if failure.attempts >= MOST_ATTEMPTS:
        return "it is no longer tried"
    return "it is tried again"
