"""What came of the small operations that the import probe ran in each CUDA library."""

from collections.abc import Iterator, Sequence

from cuwheel.catalog import libraries
from cuwheel.host.loading import Loading
from cuwheel.results import Finding, Severity, Status, Step
from cuwheel.util.text import abbreviated


def verdicts(loading: Loading) -> list[Step]:
    """One for each library, except the further parts of one that was tried."""
    dying = loading.reply.facts.get("operating")
    said = loading.reply.facts.get("operated", {}) | ({dying: (Status.FAILED, loading.reply.death)} if dying else {})
    known = [(one, library) for one in loading.mapped if (library := libraries.identify(one.name))]
    tried = {library.component for one, library in known if one.path in said}
    untried = (Status.SKIPPED, "an earlier one crashed" if dying else "no operation is known for it")
    return [
        Step(one.name, *said.get(one.path, untried))
        for one, library in known
        if one.path in said or library.component not in tried
    ]


def summary(steps: Sequence[Step]) -> str:
    groups: dict[str, list[str]] = {}
    for step in (step for step in steps if step.status != Status.FAILED):
        groups.setdefault(
            (step.reason or "the right answer") if step.status == Status.PASSED else f"skipped, as {step.reason}", []
        ).append(step.name)
    return "; ".join(f"{abbreviated(names)}: {outcome}" for outcome, names in groups.items())


def findings(steps: Sequence[Step]) -> Iterator[Finding]:
    for step in (step for step in steps if step.status == Status.FAILED):
        fix = "see whether this release of the library supports the GPU and the driver"
        yield Finding(
            "library-failed",
            Severity.ERROR,
            None,
            step.name,
            f"A small operation in {step.name} fails: {step.reason}",
            fix,
        )
