"""Look up the self-hosted runners, since GitHub lets a job that has none wait for 24 hours."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cuwheel.errors import CuwheelError
from cuwheel.plan import Host
from cuwheel.remote.github_api import Api, RefusedError
from cuwheel.results import Status, Step
from cuwheel.util.text import abbreviated, counted


@dataclass
class Fleet:
    token: str
    in_organization: bool
    step: Step | None = None  # once a job needs a self-hosted runner
    _complete: bool = True

    def absent(self, host: Host) -> str:
        """A busy runner is there, and a job may wait for it. What cannot be known is taken to be well."""
        if host.on_demand:
            return ""
        wanted = {label.lower() for label in host.labels}
        fitting = [one for one in self._runners if wanted <= {label["name"].lower() for label in one["labels"]}]
        if fitting and not any(one["status"] == "online" for one in fitting):
            return f"its runner is offline: {abbreviated([one['name'] for one in fitting])}"
        if not fitting and self._complete and "self-hosted" in wanted:
            return f"no runner has the labels {', '.join(host.labels)}"
        return ""

    @cached_property
    def _runners(self) -> list[Any]:
        found: list[Any] = []
        refusals = ["there is no runners-token to look them up with, so a job may wait for one that is offline"]
        if self.token:
            try:
                found, refusals = self._ask(Api(self.token))
            except CuwheelError as error:
                refusals = [str(error)]
        self._complete = not refusals
        online = f"{counted(sum(one['status'] == 'online' for one in found), 'runner')} online of {len(found)}"
        known = bool(found) or self._complete
        self.step = Step(
            "runners", Status.PASSED if known else Status.SKIPPED, "; ".join([*[online] * known, *refusals])
        )
        return found

    def _ask(self, api: Api) -> tuple[list[Any], list[str]]:
        """The repository's and its organization's. A token is often allowed only one of the two lists."""
        found, refusals = [], []
        for owner in (f"repos/{api.repository}", f"orgs/{api.repository.partition('/')[0]}")[
            : 1 + self.in_organization
        ]:
            try:
                found += list(api.pages(f"/{owner}/actions/runners", "runners"))
            except RefusedError as error:
                refusals.append(str(error))
        return list({one["id"]: one for one in found}.values()), refusals
