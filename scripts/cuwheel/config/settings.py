"""The table of settings. Each field of `Settings` is a flag, a CUWHEEL_* variable and a pyproject.toml key.

Each is also an input of the GitHub actions. A field is `option(section of --help, kind of value, help text, ...)`:

    commands          the commands that take it as a flag; if empty, it has no flag
    alias             another spelling of the flag
    default_text      the default in words, if the value does not say it
    manual            the page of docs/ that says more
    is_path           in pyproject.toml, the value is relative to that file
    may_be_path       the same, if the value has a slash in it; otherwise it is a name
    is_address        the value may be a URL
    is_destination    cuwheel writes to this path
    is_per_run        all builds of a run share the value, so an entry of `overrides` cannot set it

To wrap a wheel is to make it open CUDA's libraries at run time, in any of several majors (12, 13). To patch it is to
fix the findings of `check`, each of which comes from a named rule. To smoke-test it is to install and run it. To slim
it is to make its device code (its code for GPUs) smaller. A component is one part of the toolkit, such as cublas.
To ship is to build a wheel, repair it, check it and import it. A sweep checks wheels with their newest dependencies.

Programs may pass the fields by position, so a new one goes last. Run scripts/generate.py after a change.
"""

import dataclasses
import fnmatch
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from cuwheel.catalog.torch import INDEX_URL as TORCH_INDEX_URL
from cuwheel.config import kinds, sections
from cuwheel.config.choices import AUTO_SOURCES, Command, FailOn, Format, LowerBoundPolicy, Shell, ToolkitSource
from cuwheel.config.option import option, options_of
from cuwheel.config.package_source_options import PackageSourceOptions
from cuwheel.config.sections import BUILD, CHECK, COMBINE, GENERAL, INDEX, PACKAGES, PATCH, SLIM, SMOKE, TOOLKIT, WRAP
from cuwheel.util.enums import StrEnum

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

    from cuwheel.storage.cache import Cache

Options = TypeVar("Options", bound="DataclassInstance")
DEFAULT_CUDA = "13.0"


@dataclass(frozen=True)
class Ignore:
    """An entry of `ignore`, which silences one rule for the binaries that match a pattern."""

    rule: str
    reason: str
    binary: str = "*"


@dataclass(frozen=True)
class Override:
    """An entry of `overrides`: settings that apply only to the builds which match every selector in `select`."""

    select: tuple[tuple[str, tuple[str, ...]], ...]  # pairs such as ("cuda", ("12", "13.0"))
    values: tuple[tuple[str, Any], ...]  # pairs of the name of a field of Settings and its value


# fmt: off
@dataclass(frozen=True)
class Settings:
    """Every setting of a run. `config.load` fills it in from flags, variables and pyproject.toml."""

    format: Format = option(
        GENERAL, kinds.one_of(Format), "`text`, `json`, `markdown`, `sarif` or `junit`",
        default=Format.TEXT, metavar="FORMAT", is_per_run=True,
    )
    cache_dir: str = option(
        GENERAL, kinds.TEXT, "the folder of cuwheel's cache, which holds toolkits and downloads",
        metavar="DIR", manual="cache.md", is_path=True, is_destination=True, is_per_run=True,
    )
    output: str = option(
        GENERAL, kinds.TEXT, "the folder for the wheel, or for the index",
        default="wheelhouse", metavar="DIR", alias="-o", commands=sections.WRITE_WHEELS | {Command.INDEX},
        is_path=True, is_destination=True, is_per_run=True,
    )
    index_url: str = option(
        PACKAGES, kinds.TEXT, "the package index",
        default_text="pip's or uv's", metavar="URL", is_address=True, is_per_run=True,
    )
    extra_index_url: tuple[str, ...] = option(
        PACKAGES, kinds.WORDS, "more package indexes, which are searched first",
        metavar="URL", is_address=True, is_per_run=True,
    )
    find_links: tuple[str, ...] = option(
        PACKAGES, kinds.LINES, "folders or pages of wheels",
        metavar="DIR", is_path=True, is_address=True, is_per_run=True,
    )
    no_index: bool = option(
        PACKAGES, kinds.SWITCH, "use only `--find-links` and the cache",
        is_per_run=True,
    )
    constraint: tuple[str, ...] = option(
        PACKAGES, kinds.LINES, "pip constraints files for the wheel's dependencies; they may include other files",
        metavar="FILE", alias="-c", commands=sections.RESOLVE_DEPENDENCIES, is_path=True,
    )
    extra: tuple[str, ...] = option(
        PACKAGES, kinds.WORDS, "the extras to install the wheel with",
        metavar="NAME", commands=sections.RESOLVE_DEPENDENCIES | {Command.DOCTOR},
    )
    platform: str = option(
        PACKAGES, kinds.TEXT, "the platform to fetch a requirement or a toolkit for, such as `manylinux_2_28_aarch64`",
        default_text="this machine", metavar="TAG", is_per_run=True,
        commands=sections.FETCH_FOR_ANY_MACHINE | {Command.TOOLKIT_INSTALL, Command.TOOLKIT_LIST, Command.TOOLKIT_LOCK},
    )
    python_version: str = option(
        PACKAGES, kinds.TEXT, "the Python to fetch a requirement and resolve dependencies for, such as `3.12`",
        default_text="this Python", metavar="V", commands=sections.FETCH_FOR_ANY_MACHINE, is_per_run=True,
    )
    cuda: str = option(
        TOOLKIT, kinds.TEXT, "the CUDA version that the wheel is built with, such as `12.6`, `13.0.2` or `latest`",
        default_text=f"for a build, that of the lock file or of torch, else `{DEFAULT_CUDA}`", metavar="V",
        commands=sections.USE_TORCH | {Command.WRAP}, is_per_run=True,
    )
    components: tuple[str, ...] = option(
        TOOLKIT, kinds.WORDS, "toolkit components besides the compiler, such as `cublas,cufft`",
        default_text="for a build, those that its source files use", metavar="A,B", manual="toolkit.md#components",
        commands=sections.INSTALL_A_TOOLKIT,
    )
    source: str = option(
        TOOLKIT, kinds.TOOLKIT_SOURCES, "`auto`, or a list of the sources `pypi`, `conda`, `redist` and `local`",
        default="auto", metavar="LIST", manual="toolkit.md#sources", is_per_run=True,
    )
    mirror: str = option(
        TOOLKIT, kinds.TEXT, "for `redist`: a URL or a folder with NVIDIA's archives and their manifests",
        default_text="NVIDIA's server", metavar="URL_OR_DIR", is_path=True, is_address=True, is_per_run=True,
    )
    conda_channel: str = option(
        TOOLKIT, kinds.TEXT, "a URL or a folder that mirrors conda-forge",
        default_text="conda-forge", metavar="URL_OR_DIR", may_be_path=True, is_address=True, is_per_run=True,
    )
    local: tuple[str, ...] = option(
        TOOLKIT, kinds.LINES, "for `local`: toolkits, environments or folders of archives",
        default_text="the usual places", metavar="DIR", is_path=True, is_per_run=True,
    )
    lock: str = option(
        TOOLKIT, kinds.TEXT, "the toolkit's lock file; without it, `toolkit lock` writes `cuwheel-toolkit.lock`",
        metavar="FILE", manual="toolkit.md#locks", commands=sections.INSTALL_A_TOOLKIT, is_path=True, is_per_run=True,
    )
    shell: Shell = option(
        TOOLKIT, kinds.one_of(Shell), "for `toolkit env`: `sh`, `fish`, `powershell`, or `cmd` for a batch file",
        default=Shell.POWERSHELL if sys.platform == "win32" else Shell.SH, default_text="`sh`, on Windows `powershell`",
        metavar="SHELL", commands={Command.TOOLKIT_ENV}, is_per_run=True,
    )
    pythons: tuple[str, ...] = option(
        BUILD, kinds.PYTHONS, "the Pythons to build for, as versions or paths",
        default_text="the one that runs cuwheel", metavar="LIST", alias="--python", manual="ship.md#pythons",
        may_be_path=True, is_per_run=True,
    )
    host_compiler: str = option(
        BUILD, kinds.TEXT, "`auto`, `system`, `conda`, the path of a C++ compiler or, on Windows, an MSVC version",
        default="auto", metavar="WHICH", manual="ship.md#the-host-compiler", may_be_path=True,
    )
    manylinux: str = option(
        BUILD, kinds.TEXT, "the oldest glibc to support, such as `2_28`; no effect on Windows",
        metavar="LEVEL", commands=sections.BUILD_COMMANDS | {Command.REPAIR},
    )
    config_setting: tuple[str, ...] = option(
        BUILD, kinds.LINES, "settings for the build backend, as `KEY=VALUE`",
        metavar="KEY=VALUE", alias="-C",
    )
    build_constraint: tuple[str, ...] = option(
        BUILD, kinds.LINES, "pip constraints files for the build's requirements",
        metavar="FILE", is_path=True,
    )
    no_build_isolation: bool = option(
        BUILD, kinds.SWITCH, "build with the packages that are installed already",
        is_per_run=True,
    )
    majors: tuple[str, ...] = option(
        WRAP, kinds.WORDS, "the CUDA major versions that the wheel must run with, such as `12,13`",
        default_text="all that are compatible", metavar="LIST", manual="wrap.md#the-verdict",
    )
    default_major: str = option(
        WRAP, kinds.TEXT, "the CUDA major whose libraries a plain install brings: `12`, `build` or `none`",
        metavar="N", manual="wrap.md#requirements",
    )
    wrap_only: tuple[str, ...] = option(
        WRAP, kinds.LINES, "patterns for the binaries to wrap, by path or by name",
        default_text="all", metavar="PATTERN",
    )
    arch: tuple[str, ...] = option(
        CHECK, kinds.WORDS, "the GPUs to support, as `sm_80`, `80`, `8.0`, `8.0+PTX`, `sm_90a` or `all-major`",
        metavar="LIST", commands=sections.CHECK_WHEELS | {Command.BUILD, Command.WRAP, Command.SLIM},
    )
    driver: str = option(
        CHECK, kinds.TEXT, "the oldest driver to support, as `535`, `535.104.05` or a CUDA version such as `12.2`",
        metavar="V", commands=sections.CHECK_WHEELS | {Command.WRAP, Command.SLIM},
    )
    fail_on: FailOn = option(
        CHECK, kinds.one_of(FailOn), "what makes the exit code 1: `error`, `warning` or `never`",
        default=FailOn.ERROR, metavar="LEVEL", commands=sections.CHECK_WHEELS | {Command.BUILD, Command.SMOKE},
    )
    no_lowest: bool = option(
        CHECK, kinds.SWITCH,
        "skip the steps that download old releases: check's search for the lowest working versions, its tests with"
        " older torch, and smoke's import with the lowest versions",
        commands={Command.SHIP, Command.REPAIR, Command.CHECK, Command.SMOKE},
    )
    import_first: tuple[str, ...] = option(
        CHECK, kinds.WORDS, "modules that are imported before this package's binaries load",
        commands=(), manual="check.md#how-python-code-is-read",
    )
    preload: tuple[str, ...] = option(
        CHECK, kinds.WORDS, "patterns for the libraries that the package loads by full path, in this order",
        commands=(), manual="check.md#how-python-code-is-read",
    )
    optional: tuple[str, ...] = option(
        CHECK, kinds.WORDS, "patterns for the binaries whose failure to load is only a warning",
        commands=(), manual="check.md#how-python-code-is-read",
    )
    ignore: tuple[Ignore, ...] = option(
        CHECK, None, "findings to silence, each with a `rule`, a `reason` and perhaps a `binary` pattern",
        default=(), commands=(), manual="check.md#silencing-a-finding",
    )
    bounds: LowerBoundPolicy = option(
        PATCH, kinds.one_of(LowerBoundPolicy),
        "the lowest versions to require: `build` for the build's CUDA, or `symbols` for the oldest with every symbol",
        default=LowerBoundPolicy.BUILD, metavar="KIND", manual="patch.md#bounds",
    )
    preloader: bool = option(
        PATCH, kinds.SWITCH, "add a Python module that loads libraries by full path, where a search path is not enough",
        manual="patch.md#the-preloader",
    )
    relax: bool = option(
        PATCH, kinds.SWITCH, "with `--bounds symbols`, also widen the bounds that the wheel declares",
    )
    drop_signature: bool = option(
        PATCH, kinds.SWITCH, "edit a signed Windows binary, which loses its signature",
        commands=sections.WRAP_WHEELS | sections.SLIM_WHEELS | sections.PATCH_WHEELS,
    )
    require_gpu: bool = option(
        SMOKE, kinds.SWITCH, "fail if there is no GPU, instead of skipping the tests",
    )
    test_command: str = option(
        SMOKE, kinds.TEXT, "a shell command that tests the installed wheel on a GPU",
        default_text="pytest, on the project's `tests` folder", metavar="CMD",
    )
    test_requires: tuple[str, ...] = option(
        SMOKE, kinds.LINES, "packages that the test command needs",
        metavar="REQUIREMENT",
    )
    no_old_cuda: bool = option(
        SMOKE, kinds.SWITCH, "skip the import with an old CUDA on the search path, and its download",
    )
    import_timeout: int = option(
        SMOKE, kinds.TIMEOUT, "the seconds that an import may take",
        default=300, metavar="SECONDS", commands=sections.TEST_WHEELS | {Command.DOCTOR},
    )
    test_timeout: int = option(
        SMOKE, kinds.TIMEOUT, "the seconds that the tests may take",
        default=3600, metavar="SECONDS",
    )
    jit_seconds: int = option(
        SMOKE, kinds.SECONDS, "the seconds to spend compiling PTX, on each model of GPU",
        default=60, metavar="SECONDS",
    )
    junit: str = option(
        SMOKE, kinds.TEXT, "also write the report to this file, as JUnit XML",
        metavar="FILE", is_path=True, is_destination=True, is_per_run=True,
    )
    torch: str = option(
        BUILD, kinds.TEXT, "the torch that the wheel is built against: `2.9`, `2.9.1` or `latest`",
        default_text="for a build, what the project needs", metavar="V", manual="torch.md#which-torch",
        commands=sections.USE_TORCH, is_per_run=True,
    )
    torch_index_url: str = option(
        BUILD, kinds.TEXT, "a URL or a folder with the CUDA builds of torch that PyPI lacks",
        default=TORCH_INDEX_URL, default_text="PyTorch's index", metavar="URL_OR_DIR",
        commands=sections.USE_TORCH | {Command.PLAN, Command.INDEX},
        is_path=True, is_address=True, is_per_run=True,
    )
    build_requires: tuple[str, ...] = option(
        BUILD, kinds.LINES, "more packages for the build",
        metavar="REQ", manual="ship.md#the-build",
    )
    build_environment: tuple[str, ...] = option(  # if a key is repeated, the last value counts
        BUILD, kinds.VARIABLES, "variables for the build, as `KEY=VALUE` or a TOML table; they may use placeholders",
        metavar="KEY=VALUE", manual="ship.md#placeholders",
    )
    before_build: str = option(
        BUILD, kinds.SHELL_COMMANDS, "a shell command to run in the project's folder before each build",
        metavar="CMD",
    )
    jobs: int = option(
        BUILD, kinds.COUNT, "how many compilers to run at once",
        default_text="what the cores and the memory allow", metavar="N",
    )
    force_arch: bool = option(
        BUILD, kinds.SWITCH, "let `--arch` override the architectures in the project's build files",
        manual="ship.md#architectures",
    )
    cpu_only: bool = option(
        BUILD, kinds.SWITCH, "build or test a wheel that does not use CUDA",
        commands=sections.BUILD_COMMANDS | sections.TEST_WHEELS, is_per_run=True,
    )
    label: str = option(
        BUILD, kinds.TEXT, "the wheel's local version, such as `cu{cuda_nodot}torch{torch}`",
        metavar="TEMPLATE", manual="ship.md#placeholders",
    )
    name_suffix: str = option(
        BUILD, kinds.TEXT, "what to add to the package's name, such as `cu{cuda_major}`",
        metavar="TEMPLATE", manual="ship.md#placeholders",
    )
    overrides: tuple[Override, ...] = option(
        BUILD, None, "settings for some builds only",
        default=(), commands=(), manual="ship.md#overrides", is_per_run=True,
    )
    cpu_tests: bool = option(
        SMOKE, kinds.SWITCH, "run the tests on a machine without a GPU too, as is always done with `--cpu-only`",
    )
    max_size: str = option(
        GENERAL, kinds.SIZE,
        "the size to prune the cache to, such as `20G` or `none`; on a self-hosted runner, each action prunes to it",
        default_text="`50G`, for `toolkit prune` `10G`", metavar="SIZE", manual="cache.md#pruning",
        commands=sections.PRUNE_OR_MEASURE, is_per_run=True,
    )
    with_: tuple[str, ...] = option(
        CHECK, kinds.REQUIREMENTS, "a package that the wheel needs and does not require, such as torch",
        metavar="REQ", manual="check.md#frameworks-and-hosts",
        commands={Command.SHIP, Command.REPAIR, Command.PATCH, Command.CHECK, Command.SMOKE, Command.SWEEP},
    )
    slim: bool = option(
        SLIM, kinds.SWITCH, "make the device code smaller, as far as `--arch` and `--driver` allow",
        manual="slim.md", commands={Command.SHIP, Command.REPAIR},
    )
    slim_level: int = option(
        SLIM, kinds.COUNT, "how hard to compress device code, from 1 to 19",
        default=19, metavar="N", manual="slim.md#compression",
    )
    max_wheel_size: str = option(
        CHECK, kinds.SIZE, "the size above which a wheel is an error, such as `100MiB` or `none`",
        default_text="a warning near PyPI's limit", metavar="SIZE", manual="slim.md#where-the-bytes-go",
        commands={Command.SHIP, Command.REPAIR, Command.CHECK, Command.SWEEP},
    )
    strip_debug: bool = option(
        SLIM, kinds.SWITCH, "when slimming, also strip the debug sections of ELF files",
        manual="slim.md#debug-sections",
    )
    debug_dir: str = option(
        SLIM, kinds.TEXT, "when slimming, strip debug sections, and keep each binary as it was in this folder",
        metavar="DIR", is_path=True, is_destination=True, is_per_run=True,
    )
    base_url: str = option(
        INDEX, kinds.TEXT, "link to the wheels under this URL instead of copying them, or `none` to copy them",
        metavar="URL", manual="package-index.md#wheels-that-lie-elsewhere", is_address=True, is_per_run=True,
    )
    tag: str = option(
        sections.PUBLISH, kinds.TEXT, "the tag of the GitHub Release that gets the wheels",
        metavar="TAG", manual="publish.md#the-command", is_per_run=True,
    )
    repository: str = option(
        sections.PUBLISH, kinds.TEXT, "the repository on GitHub that has the release",
        default_text="`GITHUB_REPOSITORY`", metavar="OWNER/NAME", is_per_run=True,
        commands={Command.PUBLISH, Command.INDEX},
    )
    collapse: bool = option(
        WRAP, kinds.SWITCH, "of a library's builds for several CUDA versions, keep the fewest that are needed",
        manual="wrap.md#collapsing",
    )
    aliases: tuple[str, ...] = option(
        WRAP, kinds.WORDS, "also give each library the file names for these CUDA releases, such as `12.6,13.0`",
        metavar="LIST", manual="wrap.md#aliases",
    )
    variants: bool = option(
        INDEX, kinds.SWITCH, "also write each wheel as a variant of PEP 825, which an installer can choose by itself",
        manual="package-index.md#variants", is_per_run=True,
    )
    py3_none: bool = option(
        COMBINE, kinds.SWITCH, "tag the combined wheel `py3-none`, if no binary in it uses Python",
        manual="combine.md#names-and-tags", is_per_run=True,
    )
    first_wins: tuple[str, ...] = option(
        COMBINE, kinds.LINES, "patterns for files that may differ between the wheels; the first wheel's copy is used",
        metavar="PATTERN", manual="combine.md#files", is_per_run=True,
    )
    rolling: bool = option(
        sections.PUBLISH, kinds.SWITCH, "replace a published wheel of the same name, as in a nightly release",
        manual="publish.md#rolling-releases", is_per_run=True,
    )
    draft: bool = option(
        sections.PUBLISH, kinds.SWITCH, "keep the GitHub Release as a draft, unless it is published already",
        is_per_run=True,
    )
    any_version: bool = option(
        sections.PUBLISH, kinds.SWITCH, "publish wheels even if their version does not match the tag",
        manual="publish.md#the-tag-and-the-version", is_per_run=True,
    )
    no_compiler_cache: bool = option(
        BUILD, kinds.SWITCH, "neither use nor fill the compiler cache",
        manual="cache.md#the-compiler-cache", is_per_run=True,
    )
    compiler_cache_size: str = option(
        BUILD, kinds.SIZE, "the size limit of the compiler cache, such as `20G` or `none`",
        default="5G", metavar="SIZE", manual="cache.md#the-compiler-cache", is_per_run=True,
    )
    keep_paths: bool = option(
        BUILD, kinds.SWITCH, "keep this machine's paths in the binaries, which turns the compiler cache off",
        manual="ship.md#reproducibility", is_per_run=True,
    )
    build_timeout: int = option(
        BUILD, kinds.SECONDS, "stop the build after this many seconds, so that a later run can continue it",
        default=0, default_text="no limit", metavar="SECONDS", manual="ship.md#a-time-limit", is_per_run=True,
    )
    # fmt: on

    def __post_init__(self) -> None:
        """Parse a plain string that a program gave for a list or an enum, as the command line would.

        Otherwise a misspelt `fail_on` would never fail, and a list would be read letter by letter.
        """
        for name, setting in options_of(Settings).items():
            value = getattr(self, name)
            is_list_or_enum = isinstance(setting.default, tuple | StrEnum)
            if setting.kind and is_list_or_enum and type(value) is str:
                object.__setattr__(self, name, setting.kind.parse(value, name))  # the class is frozen

    def select(self, options_class: "type[Options]") -> "Options":
        """Return a smaller dataclass of options, with each field taken from the setting of the same name."""
        names = [field.name for field in dataclasses.fields(options_class)]
        return options_class(**{name: getattr(self, name) for name in names})

    @property
    def package_source_options(self) -> PackageSourceOptions:
        """Return the settings that say where packages come from."""
        return self.select(PackageSourceOptions)

    @property
    def cache(self) -> "Cache":
        """Return the cache that `cache_dir` names, or the default one."""
        from cuwheel.storage.cache import (  # only now, as `cuwheel --help` imports this module
            Cache,
            default_cache_folder,
        )

        if self.cache_dir:
            return Cache(Path(self.cache_dir).expanduser().absolute())
        return Cache(default_cache_folder())

    @property
    def sources(self) -> tuple[ToolkitSource, ...]:
        """Return the toolkit's sources in the order that they are tried, with `auto` spelt out."""
        sources: list[ToolkitSource] = []
        for name in self.source.split(","):
            if name == "auto":
                sources += AUTO_SOURCES
            else:
                sources.append(ToolkitSource(name))
        return tuple(dict.fromkeys(sources))

    def is_optional(self, member: str) -> bool:
        """Return whether a pattern of `optional` matches this member of a wheel."""
        return any(fnmatch.fnmatchcase(member, pattern) for pattern in self.optional)
