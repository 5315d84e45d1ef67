"""What .github/cuwheel.yml asks for. schemas/cuwheel.schema.json describes the same to editors."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from cuwheel.catalog import gpus, releases
from cuwheel.catalog.versions import parse_cuda
from cuwheel.errors import InputError
from cuwheel.plan import systems
from cuwheel.plan.document import Value
from cuwheel.results.matrix import BUILD, CPU
from cuwheel.util.text import suggestion

T = TypeVar("T")
LATEST = "latest"
SECTIONS = ("pull-request", "sweep")
BUILDS, ABIS = ("each-major", "each-version", "once"), ("cpython", "abi3", "py3")
SECTION_KEYS = ("os", "cuda", "python", "arch", "build", "runners", "include", "exclude")
KEYS = (*SECTION_KEYS, "project", "abi", "builders", *SECTIONS)
BUILDER_KEYS = ("labels", "interpreter", "on-demand")
RUNNER_KEYS = ("name", "os", "gpu", "driver", "optional", *BUILDER_KEYS)
PATTERN_KEYS = ("os", "cuda", "python", "runner", "gpu")


@dataclass(frozen=True)
class Host:
    """Where a job runs."""

    labels: tuple[str, ...]
    interpreter: str
    on_demand: bool = False  # it is registered only while it has a job


@dataclass(frozen=True)
class Runner:
    name: str
    host: Host
    os: str
    gpu: gpus.Gpu
    driver: int | None
    optional: bool


@dataclass(frozen=True)
class Pattern:
    """An entry of `include` or `exclude`. What is empty stands for all."""

    os: tuple[str, ...] = ()
    cuda: tuple[str, ...] = ()
    python: tuple[str, ...] = ()
    runners: tuple[str, ...] | None = None  # None if it names no runner and no GPU


@dataclass(frozen=True)
class Spec:
    """What is empty comes from the project."""

    project: str
    os: tuple[str, ...]
    cuda: tuple[str, ...]
    python: tuple[str, ...]
    arch: tuple[str, ...]
    build: str
    abi: str
    builders: dict[str, Host]
    runners: tuple[Runner, ...]  # all that the file defines
    chosen: tuple[str, ...]  # the names of those that test every cell
    include: tuple[Pattern, ...]
    exclude: tuple[Pattern, ...]


def parse(document: Value, section: str, overrides: Mapping[str, Value]) -> Spec:
    """Every section is read, so that a mistake in one shows before its day comes."""
    top = document.table(KEYS)
    runners = _runners(top["runners"]) if "runners" in top else ()
    plain = {key: value for key, value in top.items() if key != "runners"}
    narrow = {
        key: value for key, value in plain.items() if key != "include"
    }  # a smaller set leaves out the extra cells
    tables = {"": plain} | {name: narrow | top[name].table(SECTION_KEYS) for name in SECTIONS if name in top}
    specs = {name: _spec(table, runners) for name, table in tables.items()}
    name = section if section in tables else ""
    return replace(_spec(tables[name] | dict(overrides), runners), include=()) if overrides else specs[name]


def _spec(table: Mapping[str, Value], runners: tuple[Runner, ...]) -> Spec:
    for key in ("os", "cuda", "python"):
        if key in table and not table[key].words():
            raise table[key].error("the list is empty, so there is nothing to build")
    return Spec(
        project=table["project"].text() if "project" in table else ".",
        os=_list(table, "os", systems.parse) or ("linux",),
        cuda=_list(table, "cuda", _cuda),
        python=_list(table, "python", _python),
        arch=_list(table, "arch", parse_arch),
        build=_choice(table, "build", BUILDS),
        abi=_choice(table, "abi", ABIS),
        builders=_builders(table),
        runners=runners,
        chosen=_named(table["runners"], runners) if "runners" in table else tuple(one.name for one in runners),
        include=_patterns(table, "include", runners),
        exclude=_patterns(table, "exclude", runners),
    )


def _list(table: Mapping[str, Value], key: str, parse_one: Callable[[str], T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(word.parsed(parse_one) for word in table[key].words())) if key in table else ()


def _choice(table: Mapping[str, Value], key: str, choices: tuple[str, ...]) -> str:
    word = table[key].text().lower().replace("_", "-") if key in table else ""
    if word and word not in choices:
        raise table[key].error(f"it cannot be {word!r}; {suggestion(word, list(choices))}")
    return word


def _cuda(text: str) -> str:
    return parse_cuda(re.sub(r"(?i)^cu(da)?(?=\d\d(\.|$))|\.x$", "", text)) or LATEST


def _python(text: str) -> str:
    match = re.fullmatch(r"(?:cp|py|python)?3\.?([89]|[1-9][0-9])(t?)", text.lower())
    if match is None:
        raise InputError(f"{text!r} is not a Python version from 3.8 on; give one such as 3.12 or 3.13t")
    return f"3.{match[1]}{match[2]}"


def parse_arch(text: str) -> str:
    return gpus.ALL_MAJOR if text.lower() == gpus.ALL_MAJOR else gpus.parse(text).arch + gpus.suffix(text)


def _gpu(text: str) -> gpus.Gpu:
    try:
        return gpus.of_product(text) or gpus.parse(text)
    except InputError:
        raise InputError(f"{text!r} is not a GPU that cuwheel knows; give its architecture, such as sm_90") from None


def _builders(table: Mapping[str, Value]) -> dict[str, Host]:
    """A label of GitHub's under `os` names its builder too."""
    hosts = {name: Host((system.hosted,), system.interpreter) for name, system in systems.SYSTEMS.items()}
    for word in reversed(table["os"].words()) if "os" in table else ():
        if systems.is_hosted(labels := (word.text().lower(),)):
            hosts[systems.parse(labels[0])] = replace(hosts[systems.parse(labels[0])], labels=labels)
    for name, value in table["builders"].table(systems.SYSTEMS).items() if "builders" in table else ():
        hosts[name] = _host(value, value.table(BUILDER_KEYS) if value.is_table else {"labels": value}, name)
    return hosts


def _host(entry: Value, table: Mapping[str, Value], system: str) -> Host:
    labels = tuple(word.text() for word in table["labels"].words(r"[,;\n]")) if "labels" in table else ()
    if not labels:
        raise entry.error("it needs `labels`, as for `runs-on`")
    interpreter = table["interpreter"].text() if "interpreter" in table else systems.SYSTEMS[system].interpreter
    if not re.fullmatch(r"[^\s{}]+", interpreter):
        raise table["interpreter"].error("GitHub cannot start a Python whose path holds a space or a brace")
    return Host(labels, interpreter, "on-demand" in table and table["on-demand"].boolean())


def _runners(value: Value) -> tuple[Runner, ...]:
    """One that has no name is called after its GPU, and after its driver too if that is needed."""
    found: list[Runner] = []
    for entry in value.items():
        table = entry.table(RUNNER_KEYS)
        system = table["os"].parsed(systems.parse) if "os" in table else "linux"
        if system == systems.MACOS:
            raise table["os"].error("macOS has no CUDA")
        if "gpu" not in table:
            raise entry.error("a runner needs `gpu`, such as sm_90 or H100")
        gpu = table["gpu"].parsed(_gpu)
        driver = table["driver"].parsed(releases.parse_driver) if "driver" in table else None
        card = table["gpu"].text() if gpus.of_product(table["gpu"].text()) else gpu.arch
        names = [table["name"].text()] if "name" in table else [card, f"{card}-{driver or len(found) + 1}"]
        taken = {"", BUILD, CPU, *(slug(one.name) for one in found if one.os == system)}
        if (name := next((name for name in names if slug(name) not in taken), None)) is None:
            raise entry.error(f"the name {names[-1]!r} is taken; give this runner another `name`")
        optional = "optional" in table and table["optional"].boolean()
        found.append(Runner(name, _host(entry, table, system), system, gpu, driver, optional))
    return tuple(found)


def slug(name: str) -> str:
    return "-".join(re.findall(r"[a-z0-9._]+", name.lower()))[:60]


def _named(value: Value, runners: tuple[Runner, ...]) -> tuple[str, ...]:
    """The runners that these words name, or that have them as a label."""
    names: list[str] = []
    for word in value.words(r"[,;\n]"):
        matching = [one.name for one in runners if slug(word.text()) in map(slug, (one.name, *one.host.labels))]
        if not matching:
            hint = suggestion(word.text(), [one.name for one in runners]) if runners else "the file defines none"
            raise word.error(f"{word.text()!r} is not a runner's name or label; {hint}")
        names += matching
    return tuple(names)


def _patterns(table: Mapping[str, Value], key: str, runners: tuple[Runner, ...]) -> tuple[Pattern, ...]:
    patterns = []
    for entry in table[key].items() if key in table else ():
        if not (keys := entry.table(PATTERN_KEYS)):
            raise entry.error(f"an entry needs at least one of {', '.join(PATTERN_KEYS)}")
        names = _named(keys["runner"], runners) if "runner" in keys else None
        if cards := _list(keys, "gpu", _gpu):
            names = tuple(one.name for one in runners if one.gpu in cards and (names is None or one.name in names))
        axes = _list(keys, "os", systems.parse), _list(keys, "cuda", _cuda), _list(keys, "python", _python)
        patterns.append(Pattern(*axes, names))
    return tuple(patterns)
