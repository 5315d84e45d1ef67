"""Find the parts of a matrix file that do nothing, or not what they seem to, and word a warning for each.

`spec` is the parsed matrix file, and `wanted` has the combinations of versions that it comes to. A selector is an entry
of `include` or `exclude`. A runner is a machine with a GPU that tests wheels, and a builder is one that builds them.
A cell is one build or test. `wanted.runners` maps each combination to the runners that test it, `impossible` maps those
that cannot exist to the reason, and `idle_exclusions` are the entries of `exclude` that match nothing.
"""

import re
from collections.abc import Iterator, Sequence

from cuwheel.catalog import gpus, releases
from cuwheel.catalog.versions import PythonVersion, major_minor, version_tuple
from cuwheel.plan import labels, runner_entries, systems
from cuwheel.plan.axes import NEWEST_TORCHES
from cuwheel.plan.matrix_spec import MatrixSection, MatrixSpec, TorchAbi
from cuwheel.plan.wanted_builds import WantedBuilds

_PASSES_A_GPU = re.compile(r"--(gpus|runtime|device)\b")  # among the arguments of `docker create`
_NEWEST_LIKELY_PYTHON = 20  # a minor version that is years away


def in_lists(spec: MatrixSpec, pythons_setting: Sequence[str], wanted: WantedBuilds) -> Iterator[str]:
    """Yield the warnings about the lists of versions and the selectors. `spec` must not have its defaults yet."""
    if not spec.axes["python"]:  # so the project's setting is used
        for text in pythons_setting:
            if PythonVersion.parse(text) is None:
                yield f"the setting pythons has {text!r}, which is no version, so no job is planned for it"

    # Other tools take `latest-1` for the release before the newest.
    words = [value for value in spec.axes["torch"] if NEWEST_TORCHES.fullmatch(value)]
    if len(words) > 1 or "latest-1" in words:
        yield f"torch has {', '.join(words)}, and `latest-N` is the N newest releases, not one that is N older"

    yield from _about_unknown_versions(spec)
    # `os_labels` has the `runs-on` labels, such as ubuntu-22.04, that the key `os` names for each system.
    for system, (used, *unused) in spec.os_labels.items():
        if unused:
            yield f"`os` has several runners for {system}, whose wheels would be the same, so only {used} builds"
    # These are the entries of `include` that set `arch` or `container`.
    for selector in spec.build_changes:
        if selector.container and selector.container.image and selector.axes["os"] == (systems.WINDOWS,):
            yield f"{selector.location}: `container` has no effect: it is for builds on Linux"
    for selector in (*spec.exclude, *spec.include):
        for key in selector.blank_keys:
            meaning = "names no runner" if key in ("gpu", "runner") else "stands for every value"
            yield f"{selector.location}: `{key}` is blank, and so {meaning}"
    # An inherited `exclude` was written for other lists, so it may rightly match nothing.
    if not spec.inherits_exclude:
        for selector in wanted.idle_exclusions:
            if not selector.blank_keys:
                yield f"{selector.location}: this entry matches no cell"


def in_labels(as_written: MatrixSpec, spec: MatrixSpec, wanted: WantedBuilds, scheme: labels.Scheme) -> Iterator[str]:
    """Yield a warning if the file follows new releases of torch, and the wheels' names do not say which they are for.

    `as_written` is the spec without its defaults, and `scheme` says what labels, or local versions, the builds get.
    """
    follows_torch = any(NEWEST_TORCHES.fullmatch(value) for value in as_written.values_on("torch"))
    if not follows_torch or spec.torch_abi == TorchAbi.STABLE:
        return
    for build in wanted.builds:
        # A build's recipe has its container, and the project's templates for its label and for a suffix to its name.
        templates = build.recipe.label + build.recipe.name_suffix
        if "torch" not in scheme(build) and "{torch" not in templates:
            yield (
                "the wheels' names do not say which torch they are for, so one for an older torch hides the gap for a"
                " new one; set `label` to a template such as cu{cuda_nodot}torch{torch}"
            )
            return


def _about_unknown_versions(spec: MatrixSpec) -> Iterator[str]:
    """Yield a warning for each version that looks mistyped. One just beyond cuwheel's tables may simply be new."""
    known_releases = releases.known_releases()
    newest_release = version_tuple(known_releases[-1])
    for cuda in filter(version_tuple, spec.values_on("cuda")):
        version = version_tuple(cuda)[:2]
        lies_between = len(version) > 1 and version < newest_release and major_minor(cuda) not in known_releases
        if lies_between or version[0] > newest_release[0] + 1:
            yield f"cuwheel knows of no CUDA {cuda}, so its builds will probably fail"
    for python in spec.values_on("python"):
        if version_tuple(python.removesuffix("t"))[1] > _NEWEST_LIKELY_PYTHON:
            yield f"cuwheel knows of no Python {python}, so its builds will probably fail"
    for arch in spec.arch:
        if arch == gpus.ALL_MAJOR:
            continue
        sm = gpus.parse(arch).sm
        if sm not in gpus.known_gpus() and min(gpus.known_gpus()) < sm < max(gpus.known_gpus()):
            yield f"cuwheel knows of no GPU with the architecture {arch}"


def in_section(section: MatrixSection, of_section: WantedBuilds, of_top_level: WantedBuilds) -> Iterator[str]:
    """Yield the warnings about a section, such as `pull-request`, that does not fit the top level."""
    if not of_section.builds:
        reason = next(iter(of_section.impossible.values()), "every cell is excluded")
        yield f"`{section}` builds nothing, so those runs will fail: {reason}"
    elif section == MatrixSection.PULL_REQUEST:  # a sweep is meant to try what is newer
        shipped = {major_minor(combination.torch) for combination in of_top_level.runners}
        others = {major_minor(build.torch) for build in of_section.builds} - shipped - {""}
        if others:
            yield f"`{section}` builds for torch {', '.join(sorted(others))}, which the top level does not"


def in_machines(spec: MatrixSpec, wanted: WantedBuilds) -> Iterator[str]:
    """Yield the warnings about the runners and builders that the whole matrix leaves unused, or without a GPU."""
    used_systems = {combination.os for combination in wanted.runners}
    used_runners = {runner for runners in wanted.runners.values() for runner in runners}
    for runner in spec.runners:
        if runner.os not in used_systems:
            yield f"the runner {runner.name} tests nothing: its `os` is {runner.os}, which the matrix lacks"
        elif runner not in used_runners:
            yield f"the runner {runner.name} tests nothing: no cell with CUDA is left to it"
        container = runner.runs_on.container
        if container and container.image and not _PASSES_A_GPU.search(container.options):
            yield (
                f"the container of the runner {runner.name} gets no GPU, unless NVIDIA's is Docker's default runtime"
                " there; add `options: --gpus all`"
            )
    for system, default in runner_entries.default_builders().items():
        if system not in used_systems and spec.builders[system] != default:
            yield f"the builder for {system} builds nothing: the matrix lacks that `os`"

    # A build's `own_combination` has the system and versions that it is built with.
    linux_builds = [build for build in wanted.builds if build.own_combination.os != systems.WINDOWS]
    if not linux_builds:
        for key, value in {"container": spec.container, "free-disk": spec.free_disk, "swap": spec.swap}.items():
            if value:
                yield f"`{key}` has no effect: it is for builds on Linux"
    elif (spec.free_disk or spec.swap) and any(build.recipe.container.image for build in linux_builds):
        yield "`free-disk` and `swap` have no effect on a build in a container, which cannot reach its machine"
