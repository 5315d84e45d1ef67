"""Print, as JSON, the public interface of whichever cuwheel is on Python's path: flags, settings and Python names.

tests/project/test_last_release.py runs this script with the last release and with this checkout, so it must work with
both. Names are relative to the package `cuwheel`.
"""

import argparse
import dataclasses
import importlib
import inspect
import json
import sys

from cuwheel import config, errors, results

try:
    from cuwheel.cli.parser import make_parser
except ImportError:  # the last release has the function under another name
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
# The classes that the functions take or return, apart from the classes of `results` and `errors`.
CLASSES = [
    "config.Settings",
    "config.Ignore",
    "build.Built",
    "patch.Explicit",
    "smoke.Tests",
    "plan.Occasion",
    "ship.pinned.Trying",
]


def describe_flags(parser, command="cuwheel"):
    """Return the kind of action and the number of values of every flag, under keys such as `cuwheel check --arch`."""
    flags = {}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, subparser in action.choices.items():
                flags |= describe_flags(subparser, f"{command} {word}")
        else:
            for spelling in action.option_strings or ["ARGUMENT"]:
                flags[f"{command} {spelling}"] = [type(action).__name__, action.nargs]
    return flags


def describe_parameters(function_or_class):
    """Return `[name, is optional]` for each parameter, in order. For an error class, return its exit code instead."""
    if inspect.isclass(function_or_class) and issubclass(function_or_class, Exception):
        return [[f"exit code {function_or_class.exit_code}", False]]
    parameters = inspect.signature(function_or_class).parameters.values()
    return [[parameter.name, parameter.default is not parameter.empty] for parameter in parameters]


def import_name(dotted_name):
    """Return the object that a name such as `check.check` stands for."""
    module, _, name = dotted_name.rpartition(".")
    return getattr(importlib.import_module(f"cuwheel.{module}"), name)


def list_classes(module):
    """Yield the dotted name of each of cuwheel's own classes that a module exposes."""
    module_name = module.__name__.removeprefix("cuwheel.")
    for name, value in vars(module).items():
        if inspect.isclass(value) and value.__module__.startswith("cuwheel"):
            yield f"{module_name}.{name}"


if __name__ == "__main__":
    names = [*FUNCTIONS, *CLASSES, *list_classes(results), *list_classes(errors)]
    interface = {
        "file": config.__file__,  # shows which cuwheel was imported
        "flags": describe_flags(make_parser()),
        "settings": dataclasses.asdict(config.Settings()),
        "python": {name: describe_parameters(import_name(name)) for name in names},
    }
    json.dump(interface, sys.stdout)
