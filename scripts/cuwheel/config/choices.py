"""The closed sets of words that settings and the command line choose from."""

from cuwheel.util.enums import StrEnum


class Command(StrEnum):
    """A command, as it is typed after `cuwheel`."""

    SHIP = "ship"
    TOOLKIT_INSTALL = "toolkit install"
    TOOLKIT_LIST = "toolkit list"
    TOOLKIT_LOCK = "toolkit lock"
    TOOLKIT_ENV = "toolkit env"
    TOOLKIT_PRUNE = "toolkit prune"
    CACHE_INFO = "cache info"
    CACHE_PRUNE = "cache prune"
    BUILD = "build"
    REPAIR = "repair"
    WRAP = "wrap"
    SLIM = "slim"
    COMBINE = "combine"
    PATCH = "patch"
    CHECK = "check"
    SMOKE = "smoke"
    DOCTOR = "doctor"
    INIT = "init"
    PLAN = "plan"
    SWEEP = "sweep"
    REPORT = "report"
    PUBLISH = "publish"
    INDEX = "index"


class Format(StrEnum):
    """How a result is printed."""

    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    SARIF = "sarif"
    JUNIT = "junit"


class FailOn(StrEnum):
    """The mildest severity of a finding (a fault or risk in a wheel) that makes a command fail."""

    ERROR = "error"
    WARNING = "warning"
    NEVER = "never"


class LowerBoundPolicy(StrEnum):
    """How the lowest version of each of NVIDIA's packages is chosen for a wheel's requirements."""

    BUILD = "build"  # the version that came with the build's CUDA
    SYMBOLS = "symbols"  # the oldest that has every symbol which the wheel uses


class PythonAbi(StrEnum):
    """Which Pythons one wheel of a project serves. These are the values of the matrix file's key `abi`."""

    CPYTHON = "cpython"  # only the Python that it was built for
    ABI3 = "abi3"  # that Python and all later ones, except free-threaded builds
    PY3 = "py3"  # all


class Shell(StrEnum):
    """The shell that `toolkit env` writes variables for."""

    SH = "sh"
    FISH = "fish"
    POWERSHELL = "powershell"
    CMD = "cmd"


class ToolkitSource(StrEnum):
    """Where a CUDA toolkit can come from."""

    PYPI = "pypi"
    CONDA = "conda"
    REDIST = "redist"  # the redistributable archives on NVIDIA's download server
    LOCAL = "local"  # toolkits or archives that are already on this machine


AUTO_SOURCES = (ToolkitSource.PYPI, ToolkitSource.CONDA, ToolkitSource.REDIST)  # what `--source auto` stands for
