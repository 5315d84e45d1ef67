"""Run actions/publish, which uploads wheels to a GitHub Release.

It runs no code of a project or a wheel, so it may hold a token that can write. A wheel is withheld if no report shows
that it passed its tests.
"""

import os
from collections.abc import Mapping
from dataclasses import replace

from cuwheel.cli.arguments import Invocation
from cuwheel.cli.dispatch import run_publish
from cuwheel.cli.execution import execute
from cuwheel.config import Settings
from cuwheel.config.choices import Command
from cuwheel.errors import InputError
from cuwheel.github.event import tag_of_this_run
from cuwheel.github.inputs import to_invocation
from cuwheel.results import Result, UploadStatus


def run_publish_action(inputs: Mapping[str, str]) -> tuple[Result, dict[str, str]]:
    """Run `cuwheel publish`, and return its result and the action's own outputs."""
    token = inputs.get("token", "")
    if not token:
        raise InputError("the input token is empty; leave it out, or give one that may write the repository")

    def publish_with_token(invocation: Invocation, settings: Settings, result: Result) -> None:
        run_publish(invocation, replace(settings, tag=settings.tag or tag_of_this_run()), result, token=token)

    # `execute` loads the settings, calls the function, and records any error in the result.
    result = execute(to_invocation(Command.PUBLISH, inputs), publish_with_token).result
    if result.publication is None:
        return result, {"url": ""}
    paths = [wheel.path for wheel in result.publication.wheels if wheel.status != UploadStatus.WITHHELD]
    return result, {"url": result.publication.url, "wheels": "\n".join(map(os.path.abspath, paths))}
