"""Install the frameworks that a wheel needs and does not require, such as torch, for `smoke` to test it beside.

A `PackageUnderTest` says how to install the wheel, and an `InstalledPackage` is the wheel as installed in one
environment. A "host" is a package that users install beside it. `cuwheel smoke` installs a wheel and really imports it.
A package's `facts` are what was read from its files, and `hints` are the user's settings about what is loaded first.
"""

import logging
from typing import NamedTuple

from cuwheel.analysis import as_installed, undeclared
from cuwheel.analysis.rules import undeclared_dependency
from cuwheel.errors import MachineError
from cuwheel.host.installed_package import InstalledPackage
from cuwheel.results import Finding
from cuwheel.smoke.under_test import PackageUnderTest

log = logging.getLogger(__name__)


class WithFrameworks(NamedTuple):
    """A wheel that has been installed, with any frameworks among its hosts."""

    under_test: PackageUnderTest
    package: InstalledPackage
    findings: list[Finding]  # one for each framework


def install_with_frameworks(under_test: PackageUnderTest) -> WithFrameworks:
    """Install the wheel. In a new environment, add the frameworks that it cannot be imported or loaded without."""
    package = under_test.install()
    unchanged = WithFrameworks(under_test, package, [])
    if not package.environment.is_new:
        return unchanged
    hints = package.options.hints
    # Simulate the import on a machine with NVIDIA's driver, and with no environment variables.
    simulation = as_installed.predict(
        package.installation, package.name, package.extras, env={}, driver=True, hints=hints
    )
    environment = as_installed.describe_environment(package.installation, package.name, package.extras, hints)
    frameworks = undeclared.find_frameworks(environment, simulation)
    if not frameworks:
        return unchanged

    hosts = [str(undeclared.choose_requirement(framework, package.facts)) for framework in frameworks]
    with_hosts = under_test.with_hosts(hosts)
    try:
        installation = package.environment.install(with_hosts.requirements(package.extras))
    except MachineError as error:  # the network or the installer failed
        log.warning("the wheel is tested without %s: %s", ", ".join(hosts), error)
        return unchanged
    package = with_hosts.as_installed_in(package.environment, installation, package.extras)
    releases = package.installation.releases
    findings = [undeclared_dependency.report_framework(framework, releases) for framework in frameworks]
    return WithFrameworks(with_hosts, package, findings)
