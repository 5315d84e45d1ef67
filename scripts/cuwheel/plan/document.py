"""A YAML file whose values stay as they were typed, and know their line."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import yaml

from cuwheel.errors import InputError
from cuwheel.util.text import boolean, read_text, suggestion

T = TypeVar("T")
_NOTHING = ("", "~", "null", "Null", "NULL")


@dataclass(frozen=True)
class Value:
    node: yaml.Node
    source: str
    key: str

    @classmethod
    def of_flag(cls, flag: str, text: str) -> "Value":
        return cls(yaml.ScalarNode("", text), "", flag)

    @property
    def where(self) -> str:
        line = f"{self.source}, line {self.node.start_mark.line + 1}" if self.source else ""
        return ": ".join(filter(None, (line, self.key)))

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.where}: {problem}")

    @property
    def is_empty(self) -> bool:
        return isinstance(self.node, yaml.ScalarNode) and not self.node.style and self.node.value in _NOTHING

    @property
    def is_table(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    def text(self) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error("this must be one value, not a list or a table")
        return str(self.node.value).strip()

    def parsed(self, parse: Callable[[str], T]) -> T:
        text = self.text()
        try:
            return parse(text)
        except InputError as error:
            raise self.error(str(error)) from None

    def boolean(self) -> bool:
        return boolean(self.text(), self.where)

    def items(self) -> list["Value"]:
        """The entries of a list. Anything else is a list of one."""
        nodes = self.node.value if isinstance(self.node, yaml.SequenceNode) else [self.node] * (not self.is_empty)
        return [Value(node, self.source, self.key) for node in nodes]

    def words(self, separators: str = r"[\s,;]") -> list["Value"]:
        """The same, where an entry may itself be a list that was typed as text."""
        return [
            Value(yaml.ScalarNode("", word, item.node.start_mark), self.source, self.key)
            for item in self.items()
            for word in re.split(separators, item.text())
            if word.strip()
        ]

    def table(self, known: Iterable[str]) -> dict[str, "Value"]:
        """Keys may be in any letter case, and have `_` for `-`."""
        names = list(known)
        if not self.is_table:
            if self.is_empty:
                return {}
            raise self.error(f"this must be a table, with keys such as `{names[0]}:`")
        found: dict[str, Value] = {}
        for key_node, node in self.node.value:
            key = Value(key_node, self.source, self.key)
            name = key.text().lower().replace("_", "-")
            if name not in names:
                raise key.error(f"{key.text()!r} is not a key here; {suggestion(name, names)}")
            if name in found:
                raise key.error(f"{name} is given twice")
            found[name] = Value(node, self.source, name)
        return found


def read(path: Path) -> Value:
    """YAML forbids indenting with tabs, so each counts as two spaces. Text from a web page has no-break spaces."""
    typed = read_text(path)
    text = typed.replace("\t", "  ").replace("\xa0", " ")
    try:
        node = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = "; indent it with spaces, not tabs" if re.search(r"(?m)^ *\t", typed) else ""
        raise InputError(f"{path}{line}: this is not valid YAML: {error.problem}{hint}") from None
    except yaml.reader.ReaderError as error:
        number = text[: error.position].count("\n") + 1
        raise InputError(f"{path}, line {number}: this is not valid YAML: it has a control character") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a matrix file") from None
    return Value(node or yaml.ScalarNode("", ""), str(path), "")
