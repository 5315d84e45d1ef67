"""Parse a matrix file, .github/cuwheel.yml, into a `MatrixSpec`.

The file has a top level and may have sections, such as `pull-request`, whose keys replace those of the top level for
one kind of workflow run. schemas/cuwheel.schema.json describes the same keys to editors.

An axis is a key whose list is multiplied with the others: `os`, `torch`, `cuda` or `python`. A runner is a machine
with a GPU that tests wheels. A selector is an entry of `include` or `exclude`, and the key `label` gives the wheels'
local version. A `YamlValue` is a piece of the file that knows its line, for error messages.
A spec's `build_changes` are the entries of `include` that set `arch` or `container` for the builds that they match.
A builder is the machine that builds a system's wheels. With `VersionLabelling.AUTO`, wheels that would have the same
file name get a label that tells them apart.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from cuwheel.catalog import gpus
from cuwheel.config.choices import PythonAbi
from cuwheel.plan import runner_entries
from cuwheel.plan.axes import AXIS_KEYS, MATRIX_AXES, AxisValues
from cuwheel.plan.containers import parse_container
from cuwheel.plan.matrix_spec import (
    BuildStrategy,
    CellSelector,
    GpuRunner,
    MatrixSection,
    MatrixSpec,
    TorchAbi,
    VersionLabelling,
)
from cuwheel.plan.yaml_values import YamlValue, read_yaml
from cuwheel.util.enums import StrEnum
from cuwheel.util.text import did_you_mean

T = TypeVar("T")
Choice = TypeVar("Choice", bound=StrEnum)
SECTION_KEYS = (*AXIS_KEYS, "arch", "build", "container", "cpu-tests", "runners", "include", "exclude")
TOP_LEVEL_KEYS = (
    *SECTION_KEYS,
    "project",
    "abi",
    "torch-abi",
    "label",
    "combine",
    "group-pythons",
    "builders",
    "free-disk",
    "swap",
    *MatrixSection,
)
SELECTOR_KEYS = (*AXIS_KEYS, "runner", "gpu")  # of an entry of `exclude`
INCLUDE_KEYS = (*SELECTOR_KEYS, "arch", "container")
_GIGABYTES = re.compile(r"(?P<number>[0-9]{1,2}) ?(g|gb|gib)?", re.IGNORECASE)
_TOP_LEVEL = ""  # in place of a section's name


def read_spec(path: str, section: str, overrides: Mapping[str, str]) -> MatrixSpec:
    """Return what a section asks for, or what the top level asks for if the file lacks that section.

    An empty `path` is read as an empty file. `overrides` maps an axis to a list, typed as text, that replaces the
    file's list. A blank override is ignored, and any other also discards the cells that `include` adds.
    """
    document = read_yaml(Path(path)) if path else YamlValue.from_text("")
    top_level = document.as_table(TOP_LEVEL_KEYS)
    # At the top level, `runners` defines the runners. In a section it only chooses among them.
    runners: tuple[GpuRunner, ...] = ()
    if "runners" in top_level:
        listed_systems = _parse_axes(top_level)["os"]
        runners = runner_entries.parse_gpu_runners(top_level.pop("runners"), listed_systems)

    tables = _lay_sections_over(top_level)
    # Every section is parsed, so that a mistake is reported even in a section that this run does not use.
    specs = {name: _parse_table(table, runners) for name, table in tables.items()}
    if section not in tables:
        section = _TOP_LEVEL

    override_values = {key: YamlValue.from_text(text, key) for key, text in overrides.items() if text.strip()}
    spec = specs[section]
    if override_values:
        # `exclude` was written for the file's own lists, so an entry that now matches nothing gets no warning.
        spec = replace(_parse_table(tables[section] | override_values, runners), include=(), inherits_exclude=True)
    if section == _TOP_LEVEL:
        return spec
    return _inherit_selectors(spec, specs[_TOP_LEVEL], own_keys=top_level[section].as_table(SECTION_KEYS).keys())


def parse_arch(text: str) -> str:
    """Return the standard spelling of an entry of `arch`: `sm_90a` for `9.0a`, `sm_80+PTX`, or `all-major`."""
    if text.lower() == gpus.ALL_MAJOR:
        return gpus.ALL_MAJOR
    arch = gpus.parse(text).arch + gpus.suffix(text)
    if gpus.asks_for_ptx(text):
        return arch + gpus.WITH_PTX
    return arch


def _lay_sections_over(top_level: dict[str, YamlValue]) -> dict[str, dict[str, YamlValue]]:
    """Return the top-level table and each section's table, by name. A section inherits the top level's keys."""
    # A section is meant to be a smaller matrix, so it does not inherit the extra combinations of `include`.
    inherited = {key: value for key, value in top_level.items() if key != "include"}
    tables = {_TOP_LEVEL: top_level}
    for section in MatrixSection:
        if section in top_level:
            tables[section] = inherited | top_level[section].as_table(SECTION_KEYS)
    return tables


def _inherit_selectors(section: MatrixSpec, top_level: MatrixSpec, own_keys: Collection[str]) -> MatrixSpec:
    """Give a section's builds the `arch` and `container` of the top level's `include`, unless it has those keys.

    `own_keys` are the keys written in the section itself. Also note whether its `exclude` is the top level's.
    """
    changes = top_level.build_changes
    if "arch" in own_keys:
        changes = tuple(replace(selector, arch=()) for selector in changes)
    if "container" in own_keys:
        changes = tuple(replace(selector, container=None) for selector in changes)
    inherits_exclude = section.inherits_exclude or "exclude" not in own_keys
    return replace(section, build_changes=changes + section.build_changes, inherits_exclude=inherits_exclude)


def _parse_table(table: Mapping[str, YamlValue], runners: tuple[GpuRunner, ...]) -> MatrixSpec:
    """Return the spec of the top level or of one section. `runners` are all that the file defines."""
    for key in AXIS_KEYS:
        if key in table and not table[key].as_words():
            raise table[key].make_error("the list is empty, so there is nothing to build")
    project = "."
    if "project" in table:
        project = table["project"].as_text()
    label, labelling = _parse_label(table.get("label"))
    include = _parse_selectors(table.get("include"), INCLUDE_KEYS, runners)
    return MatrixSpec(
        project=project,
        axes=_parse_axes(table),
        arch=_parse_list(table.get("arch"), parse_arch),
        build=_parse_choice(table.get("build"), BuildStrategy),
        abi=_parse_choice(table.get("abi"), PythonAbi),
        torch_abi=_parse_choice(table.get("torch-abi"), TorchAbi),
        label=label,
        labelling=labelling,
        container=parse_container(table.get("container")),
        free_disk=_parse_switch(table.get("free-disk")),
        combine=_parse_switch(table.get("combine")),
        group_pythons=_parse_switch(table.get("group-pythons")),
        swap=_parse_gigabytes(table.get("swap")),
        cpu_tests=_parse_switch(table.get("cpu-tests")),
        builders=runner_entries.parse_builders(table.get("os"), table.get("builders")),
        os_labels=runner_entries.list_labels(table.get("os")),
        runners=runners,
        default_runner_names=_parse_runner_choice(table.get("runners"), runners),
        include=include,
        build_changes=tuple(selector for selector in include if selector.changes_builds),
        exclude=_parse_selectors(table.get("exclude"), SELECTOR_KEYS, runners),
    )


def _parse_axes(table: Mapping[str, YamlValue]) -> AxisValues:
    """Return the values of every axis. An axis that the table leaves out has no values."""
    return {axis.key: _parse_list(table.get(axis.key), axis.parse) for axis in MATRIX_AXES}


def _parse_list(value: YamlValue | None, parse_word: Callable[[str], T]) -> tuple[T, ...]:
    """Return the distinct entries of a list, in order."""
    if value is None:
        return ()
    return tuple(dict.fromkeys(word.parse_with(parse_word) for word in value.as_words()))


def _parse_choice(value: YamlValue | None, choices: type[Choice]) -> Choice | None:
    """Return the member of an enum that a value names, or None if it is left out or blank."""
    if value is None or not value.as_text():
        return None
    word = value.as_text().lower().replace("_", "-")
    try:
        return choices(word)
    except ValueError:
        raise value.make_error(f"it cannot be {word!r}; {did_you_mean(word, list(choices))}") from None


def _parse_switch(value: YamlValue | None) -> bool:
    return value is not None and not value.is_null and value.as_boolean()


def _parse_gigabytes(value: YamlValue | None) -> int:
    """Return 10 for `10`, `10G` or `10 GB`, and 0 if the key is left out or blank."""
    if value is None or value.is_null:
        return 0
    match = _GIGABYTES.fullmatch(value.as_text())
    if match is None:
        raise value.make_error(f"{value.as_text()!r} is not a size; give a number of GB below 100, such as 10")
    return int(match["number"])


def _parse_label(value: YamlValue | None) -> tuple[str, VersionLabelling | None]:
    """Return the template that the key `label` gives, if any, and whether `plan` may add to it."""
    if value is None or value.is_null:
        return "", None
    text = value.as_text()
    if text.lower() in list(VersionLabelling):
        return "", VersionLabelling(text.lower())
    return text, VersionLabelling.AUTO


def _parse_runner_choice(value: YamlValue | None, runners: tuple[GpuRunner, ...]) -> tuple[str, ...]:
    """Return the names of the runners that a section's `runners` chooses, or of all runners without that key."""
    if value is None:
        return tuple(runner.name for runner in runners)
    return runner_entries.resolve_runner_names(value, runners)


def _parse_selectors(
    value: YamlValue | None, keys: tuple[str, ...], runners: tuple[GpuRunner, ...]
) -> tuple[CellSelector, ...]:
    """Return the entries of `include` or `exclude`, which may have these keys."""
    if value is None:
        return ()
    return tuple(_parse_selector(entry, keys, runners) for entry in value.as_list())


def _parse_selector(entry: YamlValue, keys: tuple[str, ...], runners: tuple[GpuRunner, ...]) -> CellSelector:
    """Return one entry of `include` or `exclude`. With both `runner` and `gpu`, a runner must match both."""
    table = entry.as_table(keys)
    if not table:
        raise entry.make_error(f"an entry needs at least one of {', '.join(keys)}")
    runner_names = None
    if "runner" in table:
        runner_names = runner_entries.resolve_runner_names(table["runner"], runners)
    named_gpus = _parse_list(table.get("gpu"), runner_entries.parse_gpu)
    if named_gpus:
        candidates = [runner for runner in runners if runner_names is None or runner.name in runner_names]
        runner_names = tuple(runner.name for runner in candidates if runner.gpu in named_gpus)
    elif "gpu" in table and runner_names is None:  # the entry is about tests, so it must not remove a build
        runner_names = ()
    return CellSelector(
        location=entry.location,
        axes=_parse_axes(table),
        runner_names=runner_names,
        blank_keys=tuple(key for key in SELECTOR_KEYS if key in table and not table[key].as_words()),
        arch=_parse_list(table.get("arch"), parse_arch),
        container=parse_container(table.get("container")),
    )
