"""Fill in placeholders such as `{cuda}` in a wheel's local version, a variable or a shell command."""

import difflib
import re
import shlex
import sys
from dataclasses import dataclass

from cuwheel.errors import InputError
from cuwheel.util.text import did_you_mean

# `${NAME}` belongs to a shell or to CMake. `{{name}}` stands for the text `{name}`.
_PLACEHOLDER = re.compile(r"(?<!\$)\{(?P<name>\w+)\}|\{(?P<escaped>\{\w+\})\}")
_VALID_LABEL = re.compile(r"[a-z0-9]+([._-][a-z0-9]+)*")
_TYPO_SIMILARITY = 0.75  # difflib's ratio between `cuda` and `cuda` with two letters swapped
# Any number of: an escaped character, a whole quoted string, a comment, or a plain character.
_UP_TO_AN_OPEN_QUOTE = re.compile(r"""(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?<!\S)#[^\n]*|[^'"\\])*""", re.DOTALL)
_NEEDS_CUDA = "a CUDA build, and this is --cpu-only"
_NEEDS_TORCH = "a build against torch; give --torch"
# What each placeholder needs to have a value, for the error if it has none.
_NEEDS = {
    "cuda": _NEEDS_CUDA,
    "cuda_major": _NEEDS_CUDA,
    "cuda_nodot": _NEEDS_CUDA,
    "torch": _NEEDS_TORCH,
    "torch_nodot": _NEEDS_TORCH,
    "cxx11_abi": _NEEDS_TORCH,
    "arch": "--arch",
}


@dataclass(frozen=True)
class Placeholders:
    """The value of each placeholder in one build. A value is empty if the build lacks it, as a CPU build lacks CUDA."""

    project: str
    python: str
    cuda: str = ""
    torch: str = ""
    cxx11_abi: bool = True  # whether torch was compiled with libstdc++'s C++11 ABI
    arch: tuple[str, ...] = ()

    def fill(self, template: str, setting: str) -> str:
        """Return the template with its placeholders replaced. An error for an unknown placeholder names `setting`."""

        def replacement(match: re.Match[str]) -> str:
            return match["escaped"] or self._value(match["name"], setting)

        return _PLACEHOLDER.sub(replacement, template)

    def fill_command(self, command: str, setting: str) -> str:
        """Return a shell command with its placeholders replaced and quoted.

        Other braces are left to the shell, unless they look like a misspelt placeholder.
        """

        def replacement(match: re.Match[str]) -> str:
            name = match["name"] or match["escaped"].strip("{}")
            if not difflib.get_close_matches(name, self._values, cutoff=_TYPO_SIMILARITY):
                return match[0]
            if match["escaped"]:
                return match["escaped"]
            return _quote_for_shell(self._value(match["name"], setting), _open_quote(command[: match.start()]))

        return _PLACEHOLDER.sub(replacement, command)

    def _value(self, name: str, setting: str) -> str:
        if name not in self._values:
            raise InputError(f"{setting}: {{{name}}} is not a placeholder; {did_you_mean(name, list(self._values))}")
        if not self._values[name]:
            raise InputError(f"{setting}: {{{name}}} needs {_NEEDS[name]}")
        return self._values[name]

    @property
    def _values(self) -> dict[str, str]:
        return {
            "cuda": self.cuda,
            "cuda_major": self.cuda.partition(".")[0],
            "cuda_nodot": self.cuda.replace(".", ""),
            "torch": self.torch,
            "torch_nodot": self.torch.replace(".", ""),
            "cxx11_abi": str(self.cxx11_abi).upper() if self.torch else "",
            "python": self.python,
            "arch": ";".join(self.arch),
            "project": self.project,
        }


def validate_label_text(text: str, flag: str, example: str) -> str:
    """Return the text in lower case, and refuse one that could not stand in a version or a name."""
    words = text.lower().replace(";", ".")  # the placeholder `{arch}` expands to `80;90`
    if words and not _VALID_LABEL.fullmatch(words):
        raise InputError(f"{flag} gives {text!r}; it may have letters and digits with dots between, such as {example}")
    return words


def _open_quote(command: str) -> str:
    """Return the quotation mark that is still open at the end of a command, if any."""
    if sys.platform == "win32":
        is_open = command.count('"') % 2 == 1
        return '"' if is_open else ""
    match = _UP_TO_AN_OPEN_QUOTE.match(command)
    assert match is not None
    return command[match.end() : match.end() + 1]


def _quote_for_shell(value: str, open_quote: str) -> str:
    """Return a value as the shell reads it back, within the quotation marks that the user has typed."""
    if sys.platform == "win32":
        if open_quote or re.fullmatch(r"[\w.]+", value):
            return value
        return f'"{value}"'
    if open_quote == "'":
        return value.replace("'", r"'\''")
    if open_quote == '"':
        return re.sub(r'[$`"\\]', r"\\\g<0>", value)
    return shlex.quote(value)
