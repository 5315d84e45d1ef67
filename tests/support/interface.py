"""Print the public interface of the cuwheel on the path, as JSON. test_last_release.py runs this with two of them."""

import argparse
import dataclasses
import importlib
import inspect
import json
import sys

from cuwheel import config, errors, results

try:
    from cuwheel.cli.parser import make_parser
except ImportError:  # where the last release has it
    from cuwheel.cli.arguments import parser as make_parser

FUNCTIONS = [
    "cli.main",
    "config.load",
    "ship.ship",
    "ship.repair",
    "build.build",
    "toolkit.install",
    "wrap.wrap",
    "patch.patch",
    "check.check",
    "smoke.smoke",
    "doctor.doctor",
    "plan.plan",
    "sweep.sweep",
    "merge.merge",
]
# Those that the functions take or return, apart from the classes of `results` and `errors`.
CLASSES = [
    "config.Settings",
    "config.Ignore",
    "build.Built",
    "patch.Explicit",
    "smoke.Tests",
    "plan.Occasion",
    "ship.pinned.Trying",
]


def flags(command, name="cuwheel"):
    """Yield each spelling of each flag of a command and its subcommands, with how many values it takes."""
    for action in command._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, subcommand in action.choices.items():
                yield from flags(subcommand, f"{name} {word}")
        else:
            for spelling in action.option_strings or ["ARGUMENT"]:
                yield f"{name} {spelling}", [type(action).__name__, action.nargs]


def parameters(thing):
    """Return a function's or a class's parameters in order, each with whether it may be left out."""
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return [[f"exit code {thing.exit_code}", False]]
    return [[one.name, one.default is not one.empty] for one in inspect.signature(thing).parameters.values()]


def named(dotted):
    module, _, name = dotted.rpartition(".")
    return getattr(importlib.import_module(f"cuwheel.{module}"), name)


def classes_of(module):
    for name, value in vars(module).items():
        if inspect.isclass(value) and value.__module__.startswith("cuwheel"):
            yield f"{module.__name__.removeprefix('cuwheel.')}.{name}"


if __name__ == "__main__":
    names = [*FUNCTIONS, *CLASSES, *classes_of(results), *classes_of(errors)]
    interface = {
        "file": config.__file__,
        "flags": dict(flags(make_parser())),
        "settings": dataclasses.asdict(config.Settings()),
        "python": {name: parameters(named(name)) for name in names},
    }
    json.dump(interface, sys.stdout)
