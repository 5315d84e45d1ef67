"""Parse the entries of a matrix file that say where jobs run.

`builders` names the machine that builds for each system. `runners` lists the machines with a GPU, which test.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from cuwheel.catalog import gpus, releases
from cuwheel.errors import InputError
from cuwheel.plan import systems
from cuwheel.plan.matrix_spec import GpuRunner, RunsOn, slugify
from cuwheel.plan.yaml_values import YamlValue
from cuwheel.results.matrix import BUILD, CPU
from cuwheel.util.text import suggestion

BUILDER_KEYS = ("labels", "interpreter", "on-demand")
RUNNER_KEYS = ("name", "os", "gpu", "driver", "optional", *BUILDER_KEYS)
_NAME_SEPARATOR = re.compile(r"[,;\n]")  # not a space, which a label or a runner's name may hold
_USABLE_INTERPRETER = re.compile(r"[^\s{}]+")  # it becomes part of a step's `shell`
_RESERVED_NAMES = ("", BUILD, CPU)  # a runner's name is a column of the report, which has these already


def default_builders() -> dict[str, RunsOn]:
    """Return the GitHub-hosted runner that builds for each system."""
    return {name: RunsOn((system.builder_label,), system.interpreter) for name, system in systems.SYSTEMS.items()}


def parse_builders(os_value: YamlValue | None, builders_value: YamlValue | None) -> dict[str, RunsOn]:
    """Return where each system's wheels are built, from the values of the keys `os` and `builders`.

    A GitHub label under `os`, such as `ubuntu-22.04`, replaces the default, and an entry of `builders` replaces both.
    """
    builders = default_builders()
    if os_value is not None:
        for word in reversed(os_value.as_words()):  # so that the first label of a system wins
            label = word.as_text().lower()
            if systems.is_github_label(label):
                system = systems.parse_system(label)
                builders[system] = replace(builders[system], labels=(label,))
    if builders_value is not None:
        for system, entry in builders_value.as_table(systems.SYSTEMS).items():
            table = {"labels": entry}  # the short form
            if entry.is_table:
                table = entry.as_table(BUILDER_KEYS)
            builders[system] = _parse_runs_on(entry, table, system)
    return builders


def parse_gpu_runners(value: YamlValue) -> tuple[GpuRunner, ...]:
    """Return the runners that the top level's `runners` defines."""
    runners: list[GpuRunner] = []
    for entry in value.as_list():
        runners.append(_parse_gpu_runner(entry, earlier_runners=runners))
    return tuple(runners)


def parse_gpu(text: str) -> gpus.Gpu:
    """Return the GPU architecture for a card's name such as `H100`, or for an architecture's such as `sm_90`."""
    try:
        return gpus.of_product(text) or gpus.parse(text)
    except InputError:
        raise InputError(f"{text!r} is not a GPU that cuwheel knows; give its architecture, such as sm_90") from None


def resolve_runner_names(value: YamlValue, runners: Sequence[GpuRunner]) -> tuple[str, ...]:
    """Return the names of the runners that a list refers to, by name or by label. An unknown entry is an error."""
    names: list[str] = []
    for word in value.as_words(_NAME_SEPARATOR):
        text = word.as_text()
        matching_names = [runner.name for runner in runners if _has_name_or_label(runner, text)]
        if not matching_names:
            hint = "the file defines none"
            if runners:
                hint = suggestion(text, [runner.name for runner in runners])
            raise word.make_error(f"{text!r} is not a runner's name or label; {hint}")
        names += matching_names
    return tuple(names)


def _has_name_or_label(runner: GpuRunner, text: str) -> bool:
    return any(slugify(name) == slugify(text) for name in (runner.name, *runner.runs_on.labels))


def _parse_gpu_runner(entry: YamlValue, earlier_runners: Sequence[GpuRunner]) -> GpuRunner:
    table = entry.as_table(RUNNER_KEYS)
    system = systems.LINUX
    if "os" in table:
        system = table["os"].parse_with(systems.parse_system)
    if system == systems.MACOS:
        raise table["os"].make_error("macOS has no CUDA")
    if "gpu" not in table:
        raise entry.make_error("a runner needs `gpu`, such as sm_90 or H100")
    gpu = table["gpu"].parse_with(parse_gpu)
    driver = None
    if "driver" in table:
        driver = table["driver"].parse_with(releases.parse_driver)

    if "name" in table:
        possible_names = [table["name"].as_text()]
    else:
        possible_names = _make_default_names(table["gpu"].as_text(), gpu, driver, position=len(earlier_runners) + 1)
    names_in_use = [runner.name for runner in earlier_runners if runner.os == system]
    name = _first_free_name(possible_names, names_in_use)
    if name is None:
        raise entry.make_error(f"the name {possible_names[-1]!r} is taken; give this runner another `name`")

    optional = "optional" in table and table["optional"].as_boolean()
    return GpuRunner(name, _parse_runs_on(entry, table, system), system, gpu, driver, optional)


def _make_default_names(typed_gpu: str, gpu: gpus.Gpu, driver: int | None, position: int) -> list[str]:
    """Return the names to try for an unnamed runner: `H100`, then `H100-535` (its driver) or `H100-2` (its place)."""
    is_card_name = gpus.of_product(typed_gpu) is not None
    gpu_name = typed_gpu if is_card_name else gpu.arch
    return [gpu_name, f"{gpu_name}-{driver or position}"]


def _first_free_name(possible_names: Sequence[str], names_in_use: Sequence[str]) -> str | None:
    taken_slugs = {*_RESERVED_NAMES, *map(slugify, names_in_use)}
    for name in possible_names:
        if slugify(name) not in taken_slugs:
            return name
    return None


def _parse_runs_on(entry: YamlValue, table: Mapping[str, YamlValue], system: str) -> RunsOn:
    """Read the keys that a builder and a GPU runner share. `table` holds the keys of `entry`."""
    labels: tuple[str, ...] = ()
    if "labels" in table:
        labels = tuple(word.as_text() for word in table["labels"].as_words(_NAME_SEPARATOR))
    if not labels:
        raise entry.make_error("it needs `labels`, as for `runs-on`")
    interpreter = systems.SYSTEMS[system].interpreter
    if "interpreter" in table:
        interpreter = table["interpreter"].as_text()
        if not _USABLE_INTERPRETER.fullmatch(interpreter):
            raise table["interpreter"].make_error("GitHub cannot start a Python whose path holds a space or a brace")
    on_demand = "on-demand" in table and table["on-demand"].as_boolean()
    return RunsOn(labels, interpreter, on_demand)
