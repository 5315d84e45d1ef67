"""The sections that options are listed in, and the groups of commands that share flags."""

from cuwheel.config.choices import Command
from cuwheel.config.option import Section

# Groups of commands, by what they do. To wrap is to make a wheel open CUDA's libraries at run time, to patch is to fix
# what `check` finds, and to smoke-test is to install and run it. A sweep checks it against its newest dependencies.
# To slim is to make its GPU code smaller. `ship` builds a wheel and repairs it, and `repair` wraps, slims and patches.
BUILD_COMMANDS = frozenset({Command.SHIP, Command.BUILD})
INSTALL_A_TOOLKIT = BUILD_COMMANDS | {Command.TOOLKIT_INSTALL, Command.TOOLKIT_LOCK, Command.TOOLKIT_ENV}
WRAP_WHEELS = frozenset({Command.SHIP, Command.REPAIR, Command.WRAP})
SLIM_WHEELS = frozenset({Command.SHIP, Command.REPAIR, Command.SLIM})
PATCH_WHEELS = frozenset({Command.SHIP, Command.REPAIR, Command.PATCH})
CHECK_WHEELS = PATCH_WHEELS | {Command.CHECK, Command.SWEEP}
TEST_WHEELS = frozenset({Command.SHIP, Command.SMOKE, Command.SWEEP})
WRITE_WHEELS = BUILD_COMMANDS | WRAP_WHEELS | SLIM_WHEELS | PATCH_WHEELS | {Command.COMBINE}
RESOLVE_DEPENDENCIES = CHECK_WHEELS | TEST_WHEELS
# These can fetch wheels for another platform or Python.
FETCH_FOR_ANY_MACHINE = frozenset(
    {Command.WRAP, Command.SLIM, Command.COMBINE, Command.PATCH, Command.CHECK, Command.SWEEP}
)
USE_TORCH = BUILD_COMMANDS | PATCH_WHEELS | {Command.CHECK, Command.SMOKE, Command.SWEEP}
PRUNE_OR_MEASURE = frozenset({Command.CACHE_INFO, Command.CACHE_PRUNE, Command.TOOLKIT_PRUNE})

# Each section has its title in --help, and the commands that take its options by default.
GENERAL = Section("General", frozenset(Command))
PACKAGES = Section("Packages", frozenset(Command))
TOOLKIT = Section("The toolkit", INSTALL_A_TOOLKIT | {Command.TOOLKIT_LIST})
BUILD = Section("Building", BUILD_COMMANDS)
WRAP = Section("Wrapping", WRAP_WHEELS)
SLIM = Section("Slimming", SLIM_WHEELS)
COMBINE = Section("Combining", {Command.COMBINE})  # it joins builds for the CPU and for each CUDA into one wheel
PATCH = Section("Patching", PATCH_WHEELS)
# Edits that the user spells out, such as --set-rpath, in the place of those that follow from a check.
EXPLICIT_EDITS = Section("Explicit edits", {Command.PATCH})
CHECK = Section("Checking", CHECK_WHEELS)
SMOKE = Section("Testing", TEST_WHEELS)
MATRIX = Section("The matrix and sweeps", {Command.PLAN})
PUBLISH = Section("Publishing", {Command.PUBLISH})
INDEX = Section("Your own index", {Command.INDEX})

SECTIONS = (
    GENERAL,
    PACKAGES,
    TOOLKIT,
    BUILD,
    WRAP,
    SLIM,
    COMBINE,
    PATCH,
    EXPLICIT_EDITS,
    CHECK,
    SMOKE,
    MATRIX,
    PUBLISH,
    INDEX,
)
