"""Variables as lines for a shell to evaluate. Whatever a value holds stays text."""

import re
import shlex
from collections.abc import Mapping


def render(variables: Mapping[str, str], shell: str) -> str:
    text = "".join(f"{_line(name, value, shell)}\n" for name, value in variables.items())
    return "@chcp 65001 >nul\n" * (shell == "cmd" and not text.isascii()) + text  # or it would not read UTF-8


def _line(name: str, value: str, shell: str) -> str:
    if shell == "fish":
        return "set -gx {} '{}'".format(name, value.replace("\\", "\\\\").replace("'", "\\'"))
    if shell == "powershell":  # ASCII alone, as it reads a program's output in the console's code page
        quoted = re.sub(r"[^\0-\x7f]", _by_number, value.replace("'", "''"))
        return f"$env:{name} = '{quoted}'"
    if shell == "cmd":  # for a batch file. No Windows path holds a quote.
        return 'set "{}={}"'.format(name, value.replace("%", "%%").replace('"', ""))
    return f"export {name}={shlex.quote(value)}"


def _by_number(match: re.Match[str]) -> str:
    units = match[0].encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    return f"' + {' + '.join(f'[char]0x{unit}' for unit in units)} + '"
