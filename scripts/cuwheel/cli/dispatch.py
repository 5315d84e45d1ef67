"""Call each command's entry function with what the command line gave it.

A command's package is imported only when it is run, as importing them all would slow every start.

Each entry function fills in `result`. A `WheelStore` holds the index clients and what has been read of each wheel.

`ship` builds, repairs and tests a project's wheel. `smoke` installs and tests a wheel, and a `sweep` is the scheduled
check of wheels against their newest dependencies. A cell is one combination of system, CUDA and Python to test in.
`wrap` lets a wheel run with several CUDA major versions, and `slim` shrinks its GPU code. A toolkit's `components` are
its parts, such as cublas.
"""

import logging
import os
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from cuwheel import config
from cuwheel.cli.arguments import Arguments, Invocation
from cuwheel.config import Settings, kinds
from cuwheel.config.choices import Command
from cuwheel.errors import InputError
from cuwheel.results import Result, Status, Step

if TYPE_CHECKING:
    from cuwheel.deps.store import WheelStore
    from cuwheel.plan import PlanOptions
    from cuwheel.smoke import SmokeOptions

log = logging.getLogger(__name__)


def dispatch(invocation: Invocation, settings: Settings, result: Result) -> None:
    """Run the invocation's command, which fills in `result`."""
    _HANDLERS[invocation.command](invocation, settings, result)


def plan_options(arguments: Arguments) -> "PlanOptions":
    """Return the flags of `plan` as its entry function takes them."""
    from cuwheel.plan import PlanOptions

    axes = {
        "os": arguments.only_os,
        "torch": arguments.only_torch,
        "cuda": arguments.only_cuda,
        "python": arguments.only_python,
    }
    return PlanOptions(
        arguments.section,
        arguments.fork,
        arguments.published,
        axes,
        arguments.keep_names,
        missing_from=arguments.missing_from,
        package=arguments.package,
        package_version=arguments.package_version,
    )


def _ship_or_build(invocation: Invocation, settings: Settings, result: Result) -> None:
    """Run `ship` or `build`. An sdist is unpacked here, as it may have settings of its own."""
    from cuwheel import ship
    from cuwheel.deps.store import WheelStore

    ship.validate_ship_settings(settings)
    store = WheelStore(settings.package_source_options)
    with ship.project_folder(invocation.operand, store, result) as project:
        is_unpacked_sdist = project != Path(os.path.expanduser(invocation.operand))
        if is_unpacked_sdist:
            # `temporary` ignores the sdist's settings for where cuwheel writes, such as the output folder.
            settings = config.load(invocation.setting_flags, project, temporary=True)
            store = store.with_options(settings.package_source_options)
        if invocation.command == Command.SHIP:
            ship.ship(project, settings, result, store)
        else:
            ship.toolkit_and_build(project, Path(settings.output), settings, result, store)


def _toolkit_install(invocation: Invocation, settings: Settings, result: Result) -> None:
    from cuwheel import toolkit

    toolkit.install(invocation.operand or settings.cuda, settings.components, settings, result)


def _toolkit_list(invocation: Invocation, settings: Settings, result: Result) -> None:
    from cuwheel import toolkit

    toolkit.list_releases(invocation.operand, settings, result)


def _toolkit_lock(invocation: Invocation, settings: Settings, result: Result) -> None:
    from cuwheel import toolkit

    toolkit.write_lock(invocation.operand, settings, result)


def _toolkit_env(invocation: Invocation, settings: Settings, result: Result) -> None:
    from cuwheel import toolkit

    toolkit.make_environment(invocation.operand or settings.cuda, settings, result)


def _toolkit_prune(invocation: Invocation, settings: Settings, result: Result) -> None:
    from cuwheel import toolkit

    toolkit.prune(settings.max_size, invocation.arguments.dry_run, settings, result)


def _cache_info(invocation: Invocation, settings: Settings, result: Result) -> None:
    from cuwheel import cache

    cache.info(settings, result)


def _cache_prune(invocation: Invocation, settings: Settings, result: Result) -> None:
    from cuwheel import cache

    cache.prune(settings, result, invocation.arguments.dry_run)


def _repair(invocation: Invocation, settings: Settings, result: Result) -> None:
    from cuwheel.ship import repair

    repair(invocation.operands, settings, result)


def _wrap(invocation: Invocation, settings: Settings, result: Result) -> None:
    from cuwheel.wrap import wrap

    wrap(invocation.operands, Path(settings.output), settings, result)


def _slim(invocation: Invocation, settings: Settings, result: Result) -> None:
    from cuwheel.slim import slim

    slim(invocation.operands, Path(settings.output), settings, result)


def _combine(invocation: Invocation, settings: Settings, result: Result) -> None:
    from cuwheel.combine import combine

    combine(invocation.operands, Path(settings.output), settings, result)


def _patch(invocation: Invocation, settings: Settings, result: Result) -> None:
    from cuwheel.patch import ExplicitEdits, patch

    explicit_edits = ExplicitEdits.from_flags(asdict(invocation.arguments))
    store = _store_with_torch(invocation.arguments, settings)
    dry_run = invocation.arguments.dry_run
    patch(invocation.operands, Path(settings.output), settings, result, dry_run, explicit_edits, store)


def _check(invocation: Invocation, settings: Settings, result: Result) -> None:
    from cuwheel.check import check

    store = _store_with_torch(invocation.arguments, settings)
    check(invocation.operands, settings, result, invocation.arguments.against, store)


def _smoke(invocation: Invocation, settings: Settings, result: Result) -> None:
    from cuwheel.smoke import smoke_cell

    store = _store_with_torch(invocation.arguments, settings)
    smoke_cell(invocation.operands, settings, result, _smoke_options(invocation.arguments), store)


def _init(invocation: Invocation, settings: Settings, result: Result) -> None:
    from cuwheel.init import init

    arguments = invocation.arguments
    init(
        invocation.operand,
        result,
        arguments.uses,
        arguments.check,
        sweep=not arguments.no_sweep,
        publish_to=arguments.publish_to,
    )


def _doctor(invocation: Invocation, settings: Settings, result: Result) -> None:
    from cuwheel.doctor import doctor

    doctor(invocation.operand, invocation.arguments.python, settings, result)


def _plan(invocation: Invocation, settings: Settings, result: Result) -> None:
    from cuwheel.plan import plan

    plan(invocation.operand, plan_options(invocation.arguments), result, flags=invocation.setting_flags)


def _sweep(invocation: Invocation, settings: Settings, result: Result) -> None:
    from cuwheel.sweep import sweep

    arguments = invocation.arguments
    if arguments.smoke and arguments.no_smoke:
        raise InputError("give --smoke or --no-smoke, not both")
    asking = _list_asking_for_smoke(arguments, settings)
    smoke_options = None
    is_refused = arguments.no_smoke or arguments.smoke is False  # only an action's input can be false
    if not is_refused and (arguments.smoke or asking):
        smoke_options = _smoke_options(arguments)
        if not arguments.smoke:
            log.warning("%s implies --smoke, so the wheels' code is run; --no-smoke prevents that", asking[0])
    elif is_refused or arguments.with_python:
        reason = "it is switched off" if is_refused else "--smoke was not given"
        result.steps.append(Step("smoke", Status.SKIPPED, f"{reason}, so no code of a wheel is run"))
        settings = replace(settings, python_version=arguments.with_python or settings.python_version)
    store = _store_with_torch(arguments, settings)
    sweep(invocation.operands, settings, result, arguments.state, arguments.cell, smoke_options, store)


def _list_asking_for_smoke(arguments: Arguments, settings: Settings) -> list[str]:
    """Return the options that are set, from any source, and that mean nothing unless a sweep runs the wheels."""
    values = {
        "require-gpu": settings.require_gpu,
        "test-command": settings.test_command,
        "with-cuda": arguments.with_cuda,
    }
    return [name for name, value in values.items() if value]


def _report(invocation: Invocation, settings: Settings, result: Result) -> None:
    from cuwheel.merge import merge

    merge(Path(invocation.operand), result, invocation.arguments.state, invocation.arguments.release)


def run_publish(invocation: Invocation, settings: Settings, result: Result, *, token: str = "") -> None:
    """Run `publish`. An action passes the token, which on the command line comes from a variable."""
    from cuwheel.publish import publish

    arguments = invocation.arguments
    publish(
        invocation.operands,
        settings,
        result,
        reports=kinds.LINES.parse(arguments.reports or [], "--reports"),
        untested=arguments.untested,
        skip_failed=arguments.skip_failed,
        dry_run=arguments.dry_run,
        token=token,
    )


def run_index(invocation: Invocation, settings: Settings, result: Result, *, token: str = "") -> None:
    """Run `index`. An action passes the token, which on the command line comes from a variable."""
    from cuwheel.index import index

    arguments = invocation.arguments
    index(
        invocation.operands,
        Path(settings.output),
        settings,
        result,
        from_releases=kinds.WORDS.parse(arguments.from_release or [], "--from-release"),
        reports=kinds.LINES.parse(arguments.reports or [], "--reports"),
        replace=arguments.replace,
        yank=kinds.LINES.parse(arguments.yank or [], "--yank"),
        yank_reason=arguments.yank_reason,
        unyank=kinds.LINES.parse(arguments.unyank or [], "--unyank"),
        token=token,
    )


def _smoke_options(arguments: Arguments) -> "SmokeOptions":
    from cuwheel.smoke import SmokeOptions

    return SmokeOptions(
        project=arguments.project, environment=arguments.python, python=arguments.with_python, cuda=arguments.with_cuda
    )


def _store_with_torch(arguments: Arguments, settings: Settings) -> "WheelStore | None":
    """Return a store that pins torch to the build that --torch names, or None to let the command make a store.

    Nothing is pinned for an existing environment (--python), which already has its torch.
    """
    if not settings.torch or arguments.python:
        return None
    from cuwheel.deps.store import WheelStore
    from cuwheel.ship.torch_pin import find_named_torch, pin_torch

    store = WheelStore(settings.package_source_options)
    as_tested = replace(
        settings,
        cuda=arguments.with_cuda or settings.cuda,
        python_version=arguments.with_python or settings.python_version,
    )
    return pin_torch(store, find_named_torch(as_tested, store), settings.no_build_isolation)


_HANDLERS: dict[Command, Callable[[Invocation, Settings, Result], None]] = {
    Command.SHIP: _ship_or_build,
    Command.TOOLKIT_INSTALL: _toolkit_install,
    Command.TOOLKIT_LIST: _toolkit_list,
    Command.TOOLKIT_LOCK: _toolkit_lock,
    Command.TOOLKIT_ENV: _toolkit_env,
    Command.TOOLKIT_PRUNE: _toolkit_prune,
    Command.CACHE_INFO: _cache_info,
    Command.CACHE_PRUNE: _cache_prune,
    Command.BUILD: _ship_or_build,
    Command.REPAIR: _repair,
    Command.WRAP: _wrap,
    Command.SLIM: _slim,
    Command.COMBINE: _combine,
    Command.PATCH: _patch,
    Command.CHECK: _check,
    Command.SMOKE: _smoke,
    Command.DOCTOR: _doctor,
    Command.INIT: _init,
    Command.PLAN: _plan,
    Command.SWEEP: _sweep,
    Command.REPORT: _report,
    Command.PUBLISH: run_publish,
    Command.INDEX: run_index,
}
