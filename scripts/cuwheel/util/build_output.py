"""Find the first real error in the output of compilers and build tools."""

import re

_ERROR = re.compile(
    "|".join(
        (
            r"^\S.*?(:\d+(:\d+)?:|\(\d+(,\d+)?\) ?:) (fatal |catastrophic )?(error|ERROR)\b",  # compilers and meson
            r"^(nvcc|ptxas|nvlink|fatbinary|cicc)\b.*\b(fatal|error) *:",
            r"^\S+ ?: (fatal )?error\b",  # a compiler's driver, and MSVC's linker
            r": undefined reference to |: multiple definition of |: cannot find (-l|\S+\.a:)",
            r"No rule to make target \S+\.a'",
            r"^CMake Error\b",
            r"^ERROR: ",
            r"^(?P<exception>[\w.]*(Error|Exception))(: |$)",
            r"^error(\[E\d+\])?: ",  # rustc and setuptools
            r"^Killed$|: (command )?not found$",
        )
    )
)
# The lines that a build tool prints after the compiler's error. They add nothing to it.
_AFTERMATH = re.compile(
    r"ninja: build stopped|g?make(\[\d+\])?: \*\*\*|Traceback \(most recent|\[\d+/\d+\] |FAILED: |\*\*\* CMake"
    r"|error: (command |Failed to build)|compilation terminated|\d+ errors? detected|-- Configuring incomplete"
    r"|A full log can be found|\s*(\u00d7|hint:|\u251c|\u2570)"
)
# What a compiler prints before an error, to say where it is.
_CONTEXT = re.compile(r"In file included from |\s+from \S+:\d+|\S+: In (function|member|instantiation|constructor)")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_MOST_LINES = 12
_MOST_CHARACTERS = 300


def first_error(output: str) -> list[str]:
    """Return the first error with the lines that explain it, or the end of the output if none is recognised."""
    lines = _COLOUR.sub("", output).strip().splitlines()
    chosen = lines[-_MOST_LINES:]
    for error_index, line in enumerate(lines):
        if error := _ERROR.search(line):
            start = (
                _start_of_last_frame(lines, error_index)
                if error["exception"]
                else _start_of_context(lines, error_index)
            )
            chosen = [*lines[start:error_index], *_until_aftermath(lines, error_index)]
            break
    return [_shorten(line) for line in chosen if line.strip()]


def _start_of_last_frame(lines: list[str], error_index: int) -> int:
    """Return where the last frame of the traceback before a Python exception starts, if it is near."""
    frames = [number for number in range(max(error_index - 6, 0), error_index) if lines[number].startswith('  File "')]
    return frames[-1] if frames else error_index


def _start_of_context(lines: list[str], error_index: int) -> int:
    """Return where the few lines start that name the includes or the function which a compiler's error is in."""
    start = error_index
    while start > max(error_index - 3, 0) and _CONTEXT.match(lines[start - 1]):
        start -= 1
    return start


def _until_aftermath(lines: list[str], error_index: int) -> list[str]:
    """Return the error's line and the following lines, up to a warning or the build tool's closing remarks."""
    chosen = [lines[error_index]]
    for line in lines[error_index + 1 : error_index + _MOST_LINES]:
        if _AFTERMATH.match(line) or "warning" in line.lower():
            break
        chosen.append(line)
    return chosen


def _shorten(line: str) -> str:
    if len(line) <= _MOST_CHARACTERS:
        return line
    half = _MOST_CHARACTERS // 2
    return f"{line[:half]} ... {line[-half:]}"
