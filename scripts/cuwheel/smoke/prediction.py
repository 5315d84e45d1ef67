"""Compare a real import with what check's model says of the same environment."""

import os
from collections.abc import Iterator, Mapping

from cuwheel.analysis import as_installed, messages
from cuwheel.catalog import libraries
from cuwheel.host.loading import Loading
from cuwheel.loader.runner import IMPORTED
from cuwheel.loader.simulation import LoadSimulation

_LOADERS_WORDS = ("undefined symbol", "cannot open shared object", "version `")
_WINDOWS_WORDS = ("DLL load failed", "Could not find module", "[WinError 126]", "[WinError 127]", "[WinError 193]")


def is_windows_loaders(error: str) -> bool:
    return any(words in error for words in _WINDOWS_WORDS)


def predict(loading: Loading, driver: bool, more: Mapping[str, str] | None = None) -> LoadSimulation:
    package = loading.package
    return as_installed.predict(
        package.installation,
        package.name,
        package.extras,
        {**package.sandbox.env, **(more or {})},
        driver,
        package.options.hints,
    )


def disagreements(loading: Loading, trial: LoadSimulation) -> Iterator[str]:
    """The model speaks only of the loader, so it is not blamed for an error in Python code."""
    faults, error = as_installed.import_faults(trial), loading.reply.facts.get("error", "")
    if faults and loading.imported:
        yield f"the import was predicted to fail ({messages.cause(faults[0].fault)}), and worked"
    elif not faults and (is_windows_loaders(error) or any(words in error for words in _LOADERS_WORDS)):
        yield f"the import was predicted to work, and failed: {error}"
    expected: dict[libraries.Library, set[str]] = {}
    for loaded in (one for a in trial.chosen if a.tier == IMPORTED for one in a.process.loaded.values()):
        if library := libraries.identify(loaded.file.name):
            expected.setdefault(library, set()).add(os.path.realpath(loaded.file.path))
    for one in loading.at_import if loading.imported and not faults else ():
        if (library := libraries.identify(one.name)) in expected and one.path not in expected[library]:
            yield f"{min(expected[library])} was predicted, and {one.path} was loaded"


def explanation(loading: Loading, trial: LoadSimulation) -> str:
    """A line to add to an error of Windows' loader, which names neither the DLL nor the function that it missed."""
    faults = [outcome.fault for outcome in trial.outcomes if outcome.required]
    return f"\nBy check's model: {messages.cause(faults[0])}" if faults and is_windows_loaders(loading.failure) else ""


def blamed(trial: LoadSimulation) -> tuple[str | None, str | None, tuple[str, ...]]:
    """The binary, the library and the chain of the model's first required fault, as check would report them."""
    for outcome in (outcome for outcome in trial.outcomes if outcome.required):
        return (
            messages.blamed(outcome, trial.site),
            outcome.fault.library or None,
            messages.fault_chain(outcome.fault, trial.site),
        )
    return None, None, ()
