"""`cuwheel plan`: the jobs that a matrix file asks for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import yaml

from cuwheel.errors import InputError
from cuwheel.plan import document, limits, points, project, spec, systems
from cuwheel.plan.board import Board
from cuwheel.plan.document import Value
from cuwheel.plan.spec import Host, Spec
from cuwheel.results import Result
from cuwheel.results.matrix import BUILD, CPU, DROPPED, NOT_RUN, Builds, Matrix, Smokes
from cuwheel.util.text import counted

__all__ = ["Host", "Occasion", "plan"]
FILES = (".github/cuwheel.yml", ".github/cuwheel.yaml")
MOST_JOBS = 256  # GitHub's limit
_FORK = "a pull request from a fork stays off self-hosted runners unless the workflow sets allow-forks"


@dataclass(frozen=True)
class Occasion:
    section: str = ""  # `pull-request` or `sweep`
    fork: bool = False
    published: bool = False  # a sweep of wheels from an index, with nothing to build
    overrides: Mapping[str, str] = field(default_factory=dict)  # lists under `os`, `cuda` and `python`


def plan(file: str, occasion: Occasion, result: Result, absent: Callable[[Host], str] | None = None) -> None:
    """`absent` says why a self-hosted runner cannot take a job, if it can be looked up."""
    with result.step("plan") as step:
        board = _fill(_read(file, occasion), occasion, absent or (lambda host: ""))
        jobs, result.cells = len(board.builds) + len(board.smokes), board.cells
        if all(cell.status == DROPPED for cell in board.cells):
            reasons = "; ".join(dict.fromkeys(cell.reason for cell in board.cells)) or "every cell is excluded"
            raise InputError(f"the matrix is empty: {reasons}")
        if jobs > MOST_JOBS:
            result.cells = None
            raise InputError(f"the matrix has {jobs} jobs, and GitHub runs at most {MOST_JOBS}; exclude some")
        result.matrix = Matrix(Builds(tuple(board.builds)), Smokes(tuple(board.smokes)))
        step.reason = f"{counted(len(board.builds), 'build')} and {counted(len(board.smokes), 'test')}"
        for status, words in ((DROPPED, "dropped"), (NOT_RUN, "cannot run now")):
            if number := sum(cell.status == status for cell in board.cells):
                step.reason += f"; {counted(number, 'cell')} {words}"


def _read(file: str, occasion: Occasion) -> Spec:
    """Without a file, it is one build as the project's own settings have it."""
    path = file or next((name for name in FILES if Path(name).exists()), "")
    top = document.read(Path(path)) if path else Value(yaml.ScalarNode("", ""), "", "")
    overrides = {key: Value.of_flag(key, text) for key, text in occasion.overrides.items() if text.strip()}
    asked = spec.parse(top, occasion.section, overrides)
    if not Path(asked.project).is_dir():
        raise InputError(f"{path}: the project {asked.project} is not a folder")
    if occasion.fork:  # the file is the fork's, so only GitHub's own labels are known to be safe
        hosted = {name: Host((system.hosted,), system.interpreter) for name, system in systems.SYSTEMS.items()}
        safe = {name: host for name, host in asked.builders.items() if systems.is_hosted(host.labels)}
        asked = replace(asked, builders=hosted | safe)
    return project.completed(asked)


def _fill(asked: Spec, occasion: Occasion, absent: Callable[[Host], str]) -> Board:
    def obstacle(host: Host) -> str:
        return "" if systems.is_hosted(host.labels) else _FORK if occasion.fork else absent(host)

    board, wanted, sweeping = Board(asked, obstacle), points.asked(asked), occasion.section == "sweep"
    if sweeping or occasion.published:  # it looks at today's newest
        wanted = points.merged([replace(one, cuda="" if occasion.published else one.major) for one in wanted])
    allowed, possible = project.requires_python(asked), []
    for point in wanted:
        reason = limits.of_platform(point.os, point.python, allowed)
        if reason := reason or (point.cuda and limits.of_compiler(asked.arch, point.cuda)):
            board.drop(point, CPU if occasion.published else BUILD, reason)
        else:
            possible.append(point)
    for point in possible if occasion.published else ():
        board.add_cpu_test(point, None)
        board.add_smokes(point, None, None)
    for build in () if occasion.published else points.builds(possible, asked):
        built = board.add_build(build)
        if sweeping:
            board.add_cpu_test(replace(build.points[0], cuda=build.cuda), built)
        for point in build.points:
            board.add_smokes(point, build, built)
    return board
