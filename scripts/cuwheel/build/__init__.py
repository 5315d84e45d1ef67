"""`cuwheel build`: a project's wheel, through its own PEP 517 backend."""

import logging
import os
import re
from pathlib import Path

from cuwheel import process
from cuwheel.build import environment
from cuwheel.catalog import gpus, libraries, platforms
from cuwheel.check import summary
from cuwheel.config import Settings
from cuwheel.deps.uv import Uv
from cuwheel.errors import MachineError, StepError
from cuwheel.results import Result, Toolkit, WheelResult
from cuwheel.wheel import facts as wheel_facts
from cuwheel.wheel import metadata, rewrite, tagging
from cuwheel.wheel.archive import Archive
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.rewrite import Rewrite

log = logging.getLogger(__name__)
_NETWORK = re.compile(r"Failed to (fetch|download)|No space left on device")
_DIAGNOSIS = re.compile(r"\berror\b|Error|undefined reference", re.IGNORECASE)


def build(project: Path, toolkit: Toolkit, folder: Path, settings: Settings, result: Result) -> None:
    with result.step("build") as step, settings.cache.scratch() as scratch:
        log.info("building %s with CUDA %s", project, toolkit.version)
        env = environment.for_build(Path(toolkit.root), sorted(set(map(gpus.parse, settings.arch))), os.environ)
        arguments = ("--wheel", "--no-create-gitignore", "--python", process.base_python(), "--out-dir", scratch)
        outcome = Uv(settings).run("build", *arguments, project.absolute(), env=env)
        if outcome.code:
            kind = MachineError if _NETWORK.search(outcome.output) else StepError
            raise kind(f"the build of {project} failed; --verbose shows all of its output\n{_excerpt(outcome.output)}")
        archive = Archive(next(scratch.glob("*.whl")))
        facts = wheel_facts.read(archive, scratch)
        path = rewrite.write(archive, facts, _with_true_tag(archive, facts), folder, settings.cache)
        result.wheels = [WheelResult(str(path), summary.binaries(facts), edits=[])]
        step.reason = path.name


def _excerpt(output: str, length: int = 30) -> str:
    """From the first error on, since the end is usually a build tool's own boilerplate."""
    lines = output.strip().splitlines()
    first = next((at for at, line in enumerate(lines) if _DIAGNOSIS.search(line)), len(lines))
    start = max(min(first - 3, len(lines) - length), 0)
    return "\n".join(f"  {line}" for line in lines[start : start + length])


def _with_true_tag(archive: Archive, facts: WheelFacts) -> Rewrite:
    """Package indexes refuse `linux_x86_64`. A wheel that needs only the platform and CUDA gets its manylinux tag."""
    listing, binaries = facts.listing, facts.binaries.values()
    own = {member.rpartition("/")[2] for member in facts.binaries}
    foreign = [
        n
        for binary in binaries
        for n in binary.needs
        if not (n in own or platforms.is_system(n) or libraries.identify(n))
    ]
    if foreign or not listing.platforms[0].startswith("linux_"):
        return Rewrite(listing.filename)
    name = metadata.retagged_name(
        listing.filename, tagging.true_tag(binaries, listing.platforms[0].removeprefix("linux_"))
    )
    member = f"{listing.dist_info}/WHEEL"
    return Rewrite(name, files={member: metadata.with_tags_of(archive.read(member), name)})
