"""Look up the self-hosted runners through GitHub's API. A job with no available runner would wait for 24 hours.

A `RunsOn` says what a job asks of its runner: the labels, and perhaps a runner group. A `Step` is one line of cuwheel's
report.
"""

from dataclasses import dataclass
from typing import Any

from cuwheel.errors import CuwheelError
from cuwheel.plan import RunsOn
from cuwheel.remote.github_api import AccessDeniedError, GitHubApi
from cuwheel.results import Status, Step
from cuwheel.util.text import count_with_noun, list_first_few


@dataclass(frozen=True)
class _Lookup:
    """What GitHub said of the runners."""

    runners: list[Any]  # as the API describes them, each with a name, a status and labels
    gaps: list[str]  # why some runners may be missing from that list


class SelfHostedRunners:
    """The runners of this repository and of its organization. GitHub is asked for each list once, when needed."""

    def __init__(self, token: str, may_be_in_organization: bool) -> None:
        self._token = token
        self._may_be_in_organization = may_be_in_organization
        self._lookups: dict[str, _Lookup] = {}  # by the name of a runner group, or "" for all runners

    def why_unavailable(self, runs_on: RunsOn) -> str:
        """Return why no runner with the group and labels of `runs_on` can take a job, or an empty string if one can.

        A busy runner counts as available, because the job can wait for it. The string is also empty if GitHub's
        list of runners is incomplete, and has no runner with these labels.
        """
        if runs_on.on_demand:  # such a runner is registered only while it has a job
            return ""
        if runs_on.group not in self._lookups:
            self._lookups[runs_on.group] = self._look_up(runs_on.group)
        lookup = self._lookups[runs_on.group]
        wanted_labels = {label.lower() for label in runs_on.labels}
        matching = [runner for runner in lookup.runners if wanted_labels <= _labels_of(runner)]
        if matching and not any(map(_is_online, matching)):
            return f"its runner is offline: {list_first_few([runner['name'] for runner in matching])}"
        if not matching and not lookup.gaps and "self-hosted" in wanted_labels:
            in_group = f" in the group {runs_on.group}" if runs_on.group else ""
            return f"no runner{in_group} has the labels {', '.join(runs_on.labels)}"
        return ""

    @property
    def lookup_step(self) -> Step | None:
        """Return the step `runners` for the report, or None if no job needed a self-hosted runner."""
        if not self._lookups:
            return None
        lookups = self._lookups.values()
        runners = {runner["id"]: runner for lookup in lookups for runner in lookup.runners}.values()
        gaps = list(dict.fromkeys(gap for lookup in lookups for gap in lookup.gaps))
        if gaps and not runners:
            return Step("runners", Status.SKIPPED, "; ".join(gaps))
        online = f"{count_with_noun(sum(map(_is_online, runners)), 'runner')} online of {len(runners)}"
        return Step("runners", Status.PASSED, "; ".join([online, *gaps]))

    def _look_up(self, group: str) -> _Lookup:
        if not self._token:
            return _Lookup(
                [], ["there is no runners-token to look them up with, so a job may wait for one that is offline"]
            )
        try:
            if group:
                return _list_group(GitHubApi(self._token), group)
            return self._list_runners(GitHubApi(self._token))
        except CuwheelError as error:
            return _Lookup([], [str(error)])

    def _list_runners(self, api: GitHubApi) -> _Lookup:
        """Ask for the repository's runners and its organization's. A token is often allowed only one of the lists."""
        owners = [f"repos/{api.repository}"]
        if self._may_be_in_organization:
            owners.append(f"orgs/{api.repository.partition('/')[0]}")
        runners_by_id = {}
        gaps = []
        for owner in owners:
            try:
                runners = api.list_all(f"/{owner}/actions/runners", "runners")
                runners_by_id.update({runner["id"]: runner for runner in runners})
            except AccessDeniedError as error:
                gaps.append(str(error))
        return _Lookup(list(runners_by_id.values()), gaps)


def _list_group(api: GitHubApi, name: str) -> _Lookup:
    """Ask for the runners of one of the organization's groups, which include those that it has from its enterprise."""
    groups_path = f"/orgs/{api.repository.partition('/')[0]}/actions/runner-groups"
    for group in api.list_all(groups_path, "runner_groups"):
        if group["name"].lower() != name.lower():
            continue
        if any(api.list_all(f"{groups_path}/{group['id']}/hosted-runners", "runners")):
            return _Lookup([], [f"the group {name} has runners that GitHub starts on demand"])
        return _Lookup(list(api.list_all(f"{groups_path}/{group['id']}/runners", "runners")), [])
    return _Lookup([], [f"the organization lists no group {name}"])


def _labels_of(runner: Any) -> set[str]:
    return {label["name"].lower() for label in runner["labels"]}


def _is_online(runner: Any) -> bool:
    return bool(runner["status"] == "online")
