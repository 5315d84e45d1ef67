"""Count how often `cuwheel check` is right on published CUDA wheels, and whether `cuwheel patch` ever does harm.

`census.py [BATCH|REQUIREMENT ...]` takes batches of census.toml by name, and single wheels as requirements. Without
any, it takes every batch. Each wheel is installed by name, and the real loader gives the truth:

    false     check reports an error that does not happen
    missed    the wheel does not load, and check reports no error; or it needs a module that check does not name
    right     neither
    harm      an import, a load or a dlopen works before `patch`, and not after

`check` predicts from a wheel's files whether it loads, and reports each fault as a "finding". `patch` writes a mended
copy. A "host" is a package that the wheel's users install beside it. `Claims` tries out each reported error.

It needs Linux on x86-64, Python 3.11, a C compiler, binutils and the right to make namespaces.
It runs the code of each wheel.
"""

import json
import platform
import re
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import tomllib
from census_claims import Claims, find_blamed_dependency_file
from census_truth import RealEnvironment
from measure import CUWHEEL, print_table_head, print_table_row
from uv import find_uv_bin

from cuwheel.render.grouping import group_by_cause
from cuwheel.results import Finding
from cuwheel.util import serialize

CENSUS = tomllib.loads(Path(__file__).with_name("census.toml").read_text())
# Without this, cuwheel may choose a wheel that needs a newer glibc than this machine's, which could not be tried.
THIS_PLATFORM = f"manylinux_{platform.libc_ver()[1].replace('.', '_')}_x86_64"


@dataclass
class Outcome:
    """How check and patch did on one wheel."""

    truth: str = ""  # what the real loader did, in words
    verdict: str = "right"
    is_healthy: bool = True  # it loads, and no error in it was confirmed
    warnings: int = 0  # how many of the `groups` are warnings
    groups: int = 0  # how many groups of findings with one cause the text report shows
    harm: list = field(default_factory=list)  # what worked before `patch`, and not after
    remarks: list = field(default_factory=list)


def run_cuwheel(*arguments):
    """Run cuwheel, and return its JSON report."""
    done = subprocess.run([*CUWHEEL, *arguments, "--format", "json"], capture_output=True, text=True, check=False)
    if not done.stdout:
        return {"error": done.stderr, "wheels": []}
    return {"error": ""} | json.loads(done.stdout)


def examine(requirement, folder):
    """Check, install, try and patch one wheel."""
    name = re.match(r"[\w.-]+", requirement)[0]
    hosts = CENSUS["with"].get(name, [])
    flags = [f"--platform={THIS_PLATFORM}", *(f"--with={host}" for host in hosts)]
    # --no-lowest skips the search for the oldest dependencies that work.
    report = run_cuwheel("check", requirement, "--no-lowest", *flags)
    # `incomplete` lists the reasons why check could not finish, as when a download failed.
    if report["error"] or report["wheels"][0].get("incomplete"):
        reason = report["error"] or report["wheels"][0]["incomplete"][0]
        if "No solution found" in reason and not can_be_resolved(requirement):
            return Outcome("it cannot be installed", is_healthy=False)
        return Outcome(verdict="no answer", is_healthy=False, remarks=[reason])
    [wheel] = report["wheels"]
    extras = "".join(re.findall(r"\[.*\]", requirement))
    requirements = [wheel["path"] + extras, *hosts]

    # A real virtual environment. `modules` names what users import, where that is not the wheel's outermost package.
    environment = RealEnvironment(folder, wheel["path"], CENSUS["modules"].get(name))
    environment.dependency_files = list(filter(None, map(find_blamed_dependency_file, wheel["findings"])))
    environment.install(*requirements)
    truth = environment.try_everything()  # what came of importing the modules and loading each binary
    outcome = Outcome()
    missing_modules = truth.missing_modules
    if undeclared := find_assumed_packages(wheel):
        requirements += undeclared
        environment.install(*requirements)
        truth = environment.try_everything()
    # A dependency that was left out for lack of a wheel would explain a missing module.
    if not environment.left_out:
        count_unnamed_modules(wheel, missing_modules | truth.missing_modules, outcome)

    judge(wheel, Claims(environment, requirements, truth), outcome)
    patched = run_cuwheel("patch", requirement, "-o", folder / "patched", *flags)
    if patched["error"]:
        outcome.remarks.append(f"patch refused: {patched['error']}")
    elif patched["wheels"][0]["edits"]:
        environment.install(f"--reinstall-package={name}", patched["wheels"][0]["path"] + extras, *requirements[1:])
        outcome.harm = environment.try_everything().list_losses(truth)
    return outcome


def can_be_resolved(requirement):
    """Return whether uv finds wheels for a requirement and all its dependencies."""
    command = [find_uv_bin(), "pip", "compile", "--only-binary=:all:", "--python", sys.executable, "-"]
    return subprocess.run(command, input=requirement.encode(), capture_output=True, check=False).returncode == 0


def count_unnamed_modules(wheel, modules, outcome):
    """Count it as missed if the import needs a module that is not installed, and that no finding names."""
    for module in modules:
        if not any(module in finding["message"] for finding in wheel["findings"]):
            outcome.verdict = "missed"
            outcome.remarks.append(f"missed: the import needs {module}")


def find_assumed_packages(wheel):
    """Return a requirement for each undeclared package that check tried the wheel beside."""
    findings = [finding for finding in wheel["findings"] if finding["rule"] == "undeclared-dependency"]
    packages = {finding["library"] for finding in findings}.intersection(wheel["dependencies"])
    return [f"{package}=={wheel['dependencies'][package]}" for package in packages]


def judge(wheel, claims, outcome):
    """Compare check's findings with the truth, and fill in the outcome."""
    truth = claims.truth
    errors = [finding for finding in wheel["findings"] if finding["severity"] == "error"]
    false_errors = [finding for finding in errors if not claims.is_true(finding)]
    failure = next(iter([*truth.import_errors.values(), *truth.load_errors.values()]), "")
    if truth.is_broken and not errors:
        outcome.verdict = "missed"
        outcome.remarks.append(f"missed: {failure}")
    if false_errors:
        outcome.verdict = "false"
        outcome.remarks += [f"false: {error['rule']} {error['binary']}: {error['message']}" for error in false_errors]

    outcome.truth = f"{len(truth.loaded)} of {len(truth.loaded) + len(truth.load_errors)} load"
    if truth.import_errors:
        outcome.truth += "; the import fails"
        outcome.remarks.append(f"import: {failure}")
    outcome.is_healthy = not truth.is_broken and len(errors) == len(false_errors)
    groups = group_by_cause([serialize.load(Finding, finding) for finding in wheel["findings"]])
    outcome.groups = len(groups)
    outcome.warnings = sum(group.severity == "warning" for group in groups)


def take_census(requirements):
    """Print a row for each wheel, what went wrong, and the totals."""
    outcomes = {}
    print_table_head("wheel", "the real loader", "check is", "groups", "warnings", "harm")
    for requirement in requirements:
        with tempfile.TemporaryDirectory() as folder:
            try:
                outcome = examine(requirement, Path(folder).resolve())
            except subprocess.CalledProcessError as error:
                outcome = Outcome(verdict="no truth", is_healthy=False, remarks=[str(error.stderr)[-500:]])
        outcomes[requirement] = outcome
        print_table_row(
            requirement, outcome.truth, outcome.verdict, outcome.groups, outcome.warnings, len(outcome.harm)
        )
        for remark in [*outcome.remarks[:4], *outcome.harm[:4]]:
            print(f"  {' '.join(remark.split())[:400]}", file=sys.stderr, flush=True)

    verdicts = [outcome.verdict for outcome in outcomes.values()]
    counts = [
        f"{verdicts.count(verdict)} {verdict}" for verdict in dict.fromkeys(["right", "false", "missed", *verdicts])
    ]
    harmed = sum(bool(outcome.harm) for outcome in outcomes.values())
    print(f"\nOf {len(outcomes)} wheels: {', '.join(counts)}. patch harmed {harmed}.")
    if warnings := [outcome.warnings for outcome in outcomes.values() if outcome.is_healthy]:
        print(f"The median of the {len(warnings)} healthy wheels has {statistics.median(warnings):g} warnings.")
    print(f"The longest report has {max(outcome.groups for outcome in outcomes.values())} groups.")


if __name__ == "__main__":
    batches = CENSUS["batches"]
    take_census([wheel for argument in sys.argv[1:] or batches for wheel in batches.get(argument, [argument])])
