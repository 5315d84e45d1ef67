"""The rule `driver-link`: the NVIDIA driver is linked at load time, so a machine without one cannot even import.

Loading is simulated. A `LoadFailure` is a load that fails in the simulation, and its `fault` is the cause. It is
`required` if the wheel cannot work without that load. The fault's `importer` is the binary that links the library, and
`attempt.target` is the binary that was being opened. A "scenario" is the entry in the report that says how this test
went.
"""

from collections.abc import Iterator

from cuwheel.analysis.context import EnvironmentContext, mark_scenario_if_failed
from cuwheel.analysis.messages import describe_failure
from cuwheel.analysis.rule import Rule
from cuwheel.catalog import libraries
from cuwheel.loader.simulation import LoadFailure
from cuwheel.results import Finding, Severity


def check_plain_install(context: EnvironmentContext) -> Iterator[Finding]:
    """Simulate a machine with no driver, and warn of each import that fails only there.

    The "baseline" is the same simulation with a driver. "Plain install" means that this is not repeated for each extra.
    """
    with context.scenario("no driver") as scenario:
        # `links` has each library that a loaded binary needs. If none is the driver, its absence changes nothing.
        if not any(libraries.is_driver_library(link.name) for link in context.baseline.links):
            return
        simulation = context.simulate(has_driver=False, binds_symbols=False)
        failures = context.new_failures(simulation)
        mark_scenario_if_failed(scenario, failures)
        for failure in filter(_breaks_an_import, failures):
            message = f"On a machine with no NVIDIA driver, {describe_failure(failure)}."
            if simulation.machine.windows:
                fix = f"link with /DELAYLOAD:{failure.fault.library}, or use cudaGetDriverEntryPoint"
            else:
                fix = "open the driver with dlopen, or take its functions from cudaGetDriverEntryPoint"
            yield RULE.report_failure(failure, simulation.site, message, fix, severity=Severity.WARNING)


def _breaks_an_import(failure: LoadFailure) -> bool:
    """Return whether a binary's link to the driver stops the package, or an extension module, from loading.

    A plain library that is opened only on demand may link the driver: that is the usual fix.
    """
    # Python code that opens the driver itself, and a fault that waits for the first call, are no load-time link.
    if failure.fault.importer is None or failure.attempt.at_first_call:
        return False
    if failure.required and not failure.attempt.is_guessed:  # guessed: no Python code was seen to load the target
        return True
    opened = failure.attempt.target
    return opened is not None and opened.is_extension_module


RULE = Rule(
    name="driver-link",
    summary="The driver is linked at load time.",
    explanation="""
        The import fails on a machine with no NVIDIA driver, such as one that builds documentation. An extension module,
        or another binary that the import loads, links the driver directly.
    """,
    severity="A warning.",
    fix="""
        Open the driver with `dlopen`, link it with `/DELAYLOAD`, or get its functions from `cudaGetDriverEntryPoint`.
        You can also move the calls into a library that is opened only when it is needed.
    """,
    check_plain_install=check_plain_install,
)
