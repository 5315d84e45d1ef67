"""Variables as lines for a shell to evaluate. Whatever a value holds stays text."""

import shlex
from collections.abc import Mapping


def render(variables: Mapping[str, str], shell: str) -> str:
    return "".join(f"{_line(name, value, shell)}\n" for name, value in variables.items())


def _line(name: str, value: str, shell: str) -> str:
    if shell == "fish":
        return "set -gx {} '{}'".format(name, value.replace("\\", "\\\\").replace("'", "\\'"))
    if shell == "powershell":  # it takes typographic quotes for quotes too
        return "$env:{} = '{}'".format(name, "".join(c * 2 if c in "'\u2018\u2019\u201a\u201b" else c for c in value))
    if shell == "cmd":  # for a batch file. No Windows path holds a quote.
        return 'set "{}={}"'.format(name, value.replace("%", "%%").replace('"', ""))
    return f"export {name}={shlex.quote(value)}"
