"""Render environment variables as lines for a shell to evaluate. Whatever a value holds stays text."""

import re
import shlex
from collections.abc import Callable, Mapping

from cuwheel.config import Shell

_SWITCH_CMD_TO_UTF8 = "@chcp 65001 >nul"
_NON_ASCII = re.compile(r"[^\0-\x7f]")


def render(variables: Mapping[str, str], shell: str) -> str:
    """Return a script that sets the variables, in the language of a `Shell`."""
    write_line = _LINE_WRITERS.get(shell, _write_sh_line)
    lines = [write_line(name, value) for name, value in variables.items()]
    if shell == Shell.CMD and not all(line.isascii() for line in lines):
        lines.insert(0, _SWITCH_CMD_TO_UTF8)
    return "".join(f"{line}\n" for line in lines)


def _write_sh_line(name: str, value: str) -> str:
    return f"export {name}={shlex.quote(value)}"


def _write_fish_line(name: str, value: str) -> str:
    escaped = value.replace("\\", "\\\\").replace("'", "\\'")
    return f"set -gx {name} '{escaped}'"


def _write_powershell_line(name: str, value: str) -> str:
    """Return a line in ASCII alone, since PowerShell reads a program's output in the console's code page."""
    escaped = _NON_ASCII.sub(_splice_in_by_number, value.replace("'", "''"))
    return f"$env:{name} = '{escaped}'"


def _splice_in_by_number(character: re.Match[str]) -> str:
    """Return PowerShell that closes a quoted string, adds a character by its UTF-16 code units, and opens another."""
    utf16 = character[0].encode("utf-16-be", "surrogatepass")
    code_units = utf16.hex(sep=" ", bytes_per_sep=2).split()
    expression = " + ".join(f"[char]0x{unit}" for unit in code_units)
    return f"' + {expression} + '"


def _write_cmd_line(name: str, value: str) -> str:
    """Return a line for a batch file. A quote cannot be escaped there, and is dropped: no Windows path holds one."""
    escaped = value.replace("%", "%%").replace('"', "")
    return f'set "{name}={escaped}"'


_LINE_WRITERS: dict[str, Callable[[str, str], str]] = {
    Shell.SH: _write_sh_line,
    Shell.FISH: _write_fish_line,
    Shell.POWERSHELL: _write_powershell_line,
    Shell.CMD: _write_cmd_line,
}
