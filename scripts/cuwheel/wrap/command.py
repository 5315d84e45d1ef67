"""`cuwheel wrap`: after linking, point a wheel's CUDA imports at a library that opens CUDA at the first call.

That library, the wrapper, is generated for each wheel. With it the wheel imports on a machine without CUDA, and may run
with the libraries of several CUDA majors, such as 12 and 13. A finding here is a reason to refuse a wheel.

A `WrapPlan` says which wrappers a wheel gets, and has a `WrapperSpec` for each: the binaries and functions that it
serves. A `WrappedWheel` holds the resulting changes, not yet written. The `WheelStore` downloads wheels, and caches
their "facts": what was read from their metadata and binaries. A `Toolkit` is the CUDA toolkit with which cuwheel has
just built the wheel, if it has. cudart is CUDA's runtime library.

A wheel may hold a build of one library for each CUDA version, of which one can serve the users of others once it is
wrapped. A `ForwarderPlan` says which of them give way to a forwarder, a library with no code that leads to that one.
To do that is to "collapse" them. An alias is a forwarder under the name of a build that the wheel never had.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from cuwheel.analysis import summary
from cuwheel.analysis.findings import refuse_damaged
from cuwheel.analysis.options import CheckOptions
from cuwheel.analysis.promises import list_promise_warnings, validate_promises
from cuwheel.catalog.versions import parse_cuda_major, parse_default_major
from cuwheel.config import LowerBoundPolicy, Settings
from cuwheel.deps.locate import as_string_list, locate_wheels
from cuwheel.deps.release import Release
from cuwheel.deps.store import WheelStore
from cuwheel.results import Result, Toolkit, WheelResult, tally
from cuwheel.storage.destinations import PlannedCopy, refuse_clashes
from cuwheel.util.text import count_with_noun
from cuwheel.wheel import rewrite
from cuwheel.wheel.archive import WheelArchive
from cuwheel.wrap.aliases import parse_alias
from cuwheel.wrap.collapsing import ForwarderPlan, plan_collapse, wrap_and_collapse
from cuwheel.wrap.editing import WrappedWheel
from cuwheel.wrap.options import MAJOR_OF_BUILD, NO_DEFAULT_MAJOR, WrapOptions
from cuwheel.wrap.wrap_plan import WrapPlan, find_refusals, plan_wheel
from cuwheel.wrap.wrapper_spec import WrapperSpec


def wrap(
    wheels: Iterable[str],
    folder: Path,
    settings: Settings,
    result: Result | None = None,
    shipping: bool = False,
    store: WheelStore | None = None,
) -> Result:
    """Write a wrapped copy of each of `wheels` into a folder. If any of them is refused, none is written.

    `shipping` selects the defaults of the commands `cuwheel ship` and `cuwheel repair`, which wrap a wheel as one of
    their steps. `wrap_options` describes those defaults.
    """
    result = result or Result()
    wheels = as_string_list(wheels)
    folder = Path(folder)
    with result.step("wrap") as step:
        store = store or WheelStore(settings.package_source_options)
        options = wrap_options(settings, shipping=shipping, toolkit=result.toolkit)
        # An argument that is not a path is a requirement, whose newest wheel is downloaded.
        located = locate_wheels(wheels, store, settings.platform, settings.python_version)
        refuse_clashes([PlannedCopy(wheel.path, wheel.path.name) for wheel in located], folder)
        for wheel in located:
            refuse_damaged(store.facts(wheel.release), settings.ignore)
            if options.collapse:
                # These are about the GPUs and the driver that --arch and --driver promise.
                result.warn(list_promise_warnings(store.facts(wheel.release), options.promises))
        plans = [
            plan_wheel(WheelArchive(wheel.path), store.facts(wheel.release), options, store.cache) for wheel in located
        ]

        result.wheels = [_judge(plan) for plan in plans]
        if any(wheel.findings for wheel in result.wheels):
            counts_of_findings = tally(result.wheels)
            result.fail(step, f"{counts_of_findings}; nothing was written")
            return result

        collapses = {plan: plan_collapse(plan, store) for plan in plans}
        wrapped_wheels = {plan: wrap_and_collapse(plan, collapses[plan], store) for plan in plans}
        result.wheels = [_write(wrapped_wheels[plan], collapses[plan], folder, store) for plan in plans]

        summaries = []
        if any(wrapped.rewrite.binaries for wrapped in wrapped_wheels.values()):
            summaries.append(_summarise(list(wrapped_wheels.values())))
        if forwarder_count := sum(len(collapse.targets) for collapse in collapses.values()):
            summaries.append(count_with_noun(forwarder_count, "forwarder"))
        if summaries and options.collapse and not any(one.redundancy.replacements for one in collapses.values()):
            summaries.append("no build is redundant, so nothing was collapsed")
        if summaries:
            step.reason = "; ".join(summaries)
        elif options.collapse:
            step.skip("no build is redundant, and no binary links a CUDA library that can be wrapped")
        else:
            step.skip("no binary links a CUDA library that can be wrapped")
    return result


def wrap_options(settings: Settings, *, shipping: bool = False, toolkit: Toolkit | None = None) -> WrapOptions:
    """Return the options of `wrap` from the settings.

    `shipping` changes two defaults. The wheel keeps requiring NVIDIA's packages without an extra, unless several majors
    are asked for. And it supports no major older than its build's, unless that major is asked for.
    """
    promises = settings.select(CheckOptions)  # among them --arch and --driver, which say whom the wheel must serve
    if settings.collapse:
        validate_promises(promises)
    majors = tuple(sorted({parse_cuda_major(text, "--majors") for text in settings.majors}))
    return WrapOptions(
        majors=majors,
        skip_older_majors=shipping,
        default_major=parse_default_major(settings.default_major) or _implied_default_major(majors, shipping=shipping),
        add_requirements=bool(settings.default_major),
        only=settings.wrap_only,
        toolkit=toolkit,
        stated_cuda=settings.cuda,  # what the user says that the wheel was built with
        # Require at least the libraries of the build, and not just any that have the imported functions.
        no_older_than_build=settings.bounds == LowerBoundPolicy.BUILD,
        drop_signature=settings.drop_signature,  # a signed DLL may be edited, and loses its code signature
        collapse=settings.collapse,
        aliases=tuple(sorted(set(map(parse_alias, settings.aliases)))),
        promises=promises,
    )


def _implied_default_major(majors: tuple[int, ...], *, shipping: bool) -> str:
    """Return the value of --default-major when the user gives none.

    The default major is the CUDA major whose packages the wheel requires when it is installed without an extra.
    """
    if not shipping or len(majors) > 1:
        return NO_DEFAULT_MAJOR
    if majors:
        return str(majors[0])
    return MAJOR_OF_BUILD


def _judge(plan: WrapPlan) -> WheelResult:
    """Describe a wheel as it was given, with a finding for each reason to refuse it."""
    refusals = list(find_refusals(plan))
    return WheelResult(str(plan.archive.path), summary.describe_binaries(plan.wheel), findings=refusals)


def _write(wrapped: WrappedWheel, collapse: ForwarderPlan, folder: Path, store: WheelStore) -> WheelResult:
    """Write a wrapped wheel into a folder, and describe it."""
    plan = wrapped.plan
    path = rewrite.write(plan.archive, plan.wheel, wrapped.rewrite, folder, store.cache)
    written_facts = store.facts(Release.at(str(path)))
    return WheelResult(
        str(path),
        summary.describe_binaries(written_facts),
        edits=wrapped.edits,
        wrapping=wrapped.reports or None,  # for each wrapper, its libraries and the CUDA majors that it serves
        redundant=collapse.left_in_place or None,
        collapsing=collapse.describe(),
    )


def _summarise(wrapped_wheels: Sequence[WrappedWheel]) -> str:
    """Return a line such as `12 functions, for CUDA 12, 13`."""
    # A spec's `called_libraries` are those that the wheel imports functions from, apart from cudart and the driver.
    specs: list[WrapperSpec] = []
    majors: set[int] = set()
    for wrapped in wrapped_wheels:
        specs += wrapped.plan.specs
        majors |= wrapped.plan.all_majors
    functions = count_with_noun(sum(len(spec.functions) for spec in specs), "function")
    if any(spec.called_libraries for spec in specs):
        summary = f"{functions}, for CUDA {', '.join(map(str, sorted(majors)))}"
    else:
        summary = f"{functions} of cudart or the driver; it needs none of CUDA's other libraries"
    if any(wrapped.has_own_cudart for wrapped in wrapped_wheels):
        summary += "; the wheel now holds NVIDIA's cudart, with its licence"
    return summary
