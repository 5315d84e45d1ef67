"""Hold the rules, each of which reports one kind of fault in a wheel. Each file declares one rule as `RULE`.

`SUMMARIES` maps each rule's name to its summary. It is computed on access, because that imports every rule.
"""

from cuwheel.analysis import rule_registry


def __getattr__(name: str) -> dict[str, str]:
    if name == "SUMMARIES":
        return rule_registry.load_summaries()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
