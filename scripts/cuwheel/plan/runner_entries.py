"""Parse the entries of a matrix file that say where jobs run.

`builders` names the machine that builds for each system. `runners` lists the machines with a GPU, which test.
A "label" is one of GitHub's `runs-on` labels, and a "slug" is a runner's name as it stands in a job's id. A `YamlValue`
is a piece of the file that knows its line, for error messages.

An `interpreter` is the command of the Python that runs cuwheel there. An `on-demand` runner is registered with GitHub
only while it has a job. The workflow may pass although the tests of an `optional` runner did not run.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace

from cuwheel.catalog import gpus, releases
from cuwheel.errors import InputError
from cuwheel.plan import systems
from cuwheel.plan.containers import parse_container, parse_interpreter
from cuwheel.plan.matrix_spec import GpuRunner, RunsOn, slugify
from cuwheel.plan.yaml_values import YamlValue
from cuwheel.results.matrix import BUILD, CPU
from cuwheel.storage.cache import make_cache_key
from cuwheel.util.text import did_you_mean

BUILDER_KEYS = ("labels", "group", "container", "interpreter", "on-demand")
RUNNER_KEYS = ("name", "os", "gpu", "driver", "optional", *BUILDER_KEYS)
_NAME_SEPARATOR = re.compile(r"[,;\n]")  # not a space, which a label or a runner's name may hold
_RESERVED_NAMES = ("", BUILD, CPU)  # a runner's name is a column of the report, which has these already
_BETWEEN_WORDS = re.compile(r"[^a-z0-9._\x80-\U0010ffff]+")  # spaces and punctuation, but nothing outside ASCII
_SLUG_HASH_LENGTH = 6


def default_builders() -> dict[str, RunsOn]:
    """Return the GitHub-hosted runner that builds for each system."""
    return {name: RunsOn((system.builder_label,), system.interpreter) for name, system in systems.SYSTEMS.items()}


def list_labels(os_value: YamlValue | None) -> dict[str, list[str]]:
    """Return the labels of GitHub's runners that the key `os` has, by system. Only the first of each is used."""
    labels_by_system: dict[str, list[str]] = {}
    words = os_value.as_words() if os_value else []
    for label in dict.fromkeys(word.as_text().lower() for word in words):
        if systems.is_github_label(label):
            labels_by_system.setdefault(systems.parse_system(label), []).append(label)
    return labels_by_system


def parse_builders(os_value: YamlValue | None, builders_value: YamlValue | None) -> dict[str, RunsOn]:
    """Return where each system's wheels are built, from the values of the keys `os` and `builders`.

    A GitHub label under `os`, such as `ubuntu-22.04`, replaces the default, and an entry of `builders` replaces both.
    """
    builders = default_builders()
    for system, labels in list_labels(os_value).items():
        builders[system] = replace(builders[system], labels=(labels[0],))
    if builders_value is not None:
        for system, entry in builders_value.as_table(systems.SYSTEMS).items():
            table = {"labels": entry}  # the short form
            if entry.is_table:
                table = entry.as_table(BUILDER_KEYS)
            if "container" in table and "labels" not in table and "group" not in table:  # on the usual runner
                table["labels"] = YamlValue.from_text(builders[system].labels[0])
            builders[system] = _parse_runs_on(entry, table, system)
    return builders


def parse_gpu_runners(value: YamlValue, listed_systems: Sequence[str]) -> tuple[GpuRunner, ...]:
    """Return the runners that the top level's `runners` defines. `listed_systems` are those under its `os`."""
    runners: list[GpuRunner] = []
    for entry in value.as_list():
        runners.append(_parse_gpu_runner(entry, listed_systems, earlier_runners=runners))
    return tuple(runners)


def parse_gpu(text: str) -> gpus.Gpu:
    """Return the GPU architecture for a card's name such as `H100`, or for an architecture's such as `sm_90`."""
    try:
        return gpus.gpu_for_product_name(text) or gpus.parse(text)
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
                hint = did_you_mean(text, [runner.name for runner in runners])
            raise word.make_error(f"{text!r} is not a runner's name or label; {hint}")
        names += matching_names
    return tuple(names)


def _has_name_or_label(runner: GpuRunner, text: str) -> bool:
    names = [runner.name, *runner.runs_on.labels]
    if runner.runs_on.group:
        names.append(runner.runs_on.group)
    return _comparable(text) in map(_comparable, names)


def _comparable(name: str) -> str:
    """Return a name, in any alphabet, without the differences that do not count: letter case and punctuation."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return _BETWEEN_WORDS.sub(" ", folded).strip()


def _parse_gpu_runner(
    entry: YamlValue, listed_systems: Sequence[str], earlier_runners: Sequence[GpuRunner]
) -> GpuRunner:
    table = entry.as_table(RUNNER_KEYS)
    if "os" in table:
        system = table["os"].parse_with(systems.parse_system)
    else:
        system = systems.guess_runner_system(_parse_labels(table), listed_systems)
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
    others = [runner for runner in earlier_runners if runner.os == system]
    name = _first_free_name(possible_names, [runner.name for runner in others])
    if name is None:
        raise entry.make_error(f"the name {possible_names[-1]!r} is taken; give this runner another `name`")

    slug = _make_slug(name, [runner.slug for runner in others])
    optional = "optional" in table and table["optional"].as_boolean()
    return GpuRunner(name, slug, _parse_runs_on(entry, table, system), system, gpu, driver, optional)


def _make_default_names(typed_gpu: str, gpu: gpus.Gpu, driver: int | None, position: int) -> list[str]:
    """Return the names to try for an unnamed runner: `H100`, then `H100-535` (its driver) or `H100-2` (its place)."""
    is_card_name = gpus.gpu_for_product_name(typed_gpu) is not None
    gpu_name = typed_gpu if is_card_name else gpu.arch
    return [gpu_name, f"{gpu_name}-{driver or position}"]


def _first_free_name(possible_names: Sequence[str], names_in_use: Sequence[str]) -> str | None:
    taken_names = {*_RESERVED_NAMES, *map(_comparable, names_in_use)}
    for name in possible_names:
        if _comparable(name) not in taken_names:
            return name
    return None


def _make_slug(name: str, slugs_in_use: Sequence[str]) -> str:
    """Return the ASCII form of a runner's name. It gets a hash if too little of the name is left to tell it apart."""
    slug = slugify(name)
    if slug not in (*_RESERVED_NAMES, *slugs_in_use):
        return slug
    return f"{slug or 'runner'}-{make_cache_key(_comparable(name))[:_SLUG_HASH_LENGTH]}"


def _parse_labels(table: Mapping[str, YamlValue]) -> tuple[str, ...]:
    if "labels" not in table:
        return ()
    return tuple(word.as_text() for word in table["labels"].as_words(_NAME_SEPARATOR))


def _parse_runs_on(entry: YamlValue, table: Mapping[str, YamlValue], system: str) -> RunsOn:
    """Read the keys that a builder and a GPU runner share. `table` holds the keys of `entry`."""
    labels = _parse_labels(table)
    group = ""
    if "group" in table and not table["group"].is_null:
        group = table["group"].as_text()
    if not labels and not group:
        raise entry.make_error("it needs `labels` or a `group`, as for `runs-on`")

    container = parse_container(table.get("container"))
    if container and container.image and system == systems.WINDOWS:
        raise table["container"].make_error("GitHub runs jobs in containers on Linux only")
    interpreter = systems.SYSTEMS[system].interpreter
    if "interpreter" in table:
        interpreter = parse_interpreter(table["interpreter"])
        if container:
            container = replace(container, interpreter=interpreter)
    on_demand = "on-demand" in table and table["on-demand"].as_boolean()
    return RunsOn(labels, interpreter, on_demand, group, container)
