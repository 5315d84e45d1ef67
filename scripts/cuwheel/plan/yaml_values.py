"""Read a YAML file as values that stay as they were typed, and that know their line for error messages.

PyYAML's nodes are used in place of its Python objects, since it would turn the versions 3.10 and 12.10 into floats.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import yaml

from cuwheel.errors import InputError
from cuwheel.util.text import did_you_mean, parse_boolean, read_text

T = TypeVar("T")
_NULL_SPELLINGS = ("", "~", "null", "Null", "NULL")
_WORD_SEPARATOR = re.compile(r"[\s,;]")
_TAB_IN_INDENTATION = re.compile(r"^ *\t", re.MULTILINE)
_NO_BREAK_SPACE = "\xa0"
_MERGE_KEY = "<<"
_IGNORED_KEY_PREFIXES = ("x-", ".")  # by custom, such a key only holds a value for aliases to refer to


@dataclass(frozen=True)
class YamlValue:
    """A scalar, a list or a table of a YAML file. A method that expects another form raises InputError."""

    node: yaml.Node
    file: str  # empty for a value that is not from a file
    key: str  # the key that it stands under; empty at the top of the file

    @classmethod
    def from_text(cls, text: str, key: str = "") -> "YamlValue":
        """Return a scalar that is not from a file, such as a flag's value."""
        return cls(yaml.ScalarNode(tag="", value=text), file="", key=key)

    @property
    def location(self) -> str:
        """Return where the value stands, as in `cuwheel.yml, line 3: cuda`."""
        parts = []
        if self.file:
            parts.append(f"{self.file}, line {self.node.start_mark.line + 1}")
        if self.key:
            parts.append(self.key)
        return ": ".join(parts)

    @property
    def is_null(self) -> bool:
        """Return whether the value is YAML's null, as after a key with nothing behind it. A quoted text never is."""
        return isinstance(self.node, yaml.ScalarNode) and not self.node.style and self.node.value in _NULL_SPELLINGS

    @property
    def is_table(self) -> bool:
        """Return whether the value is a YAML mapping."""
        return isinstance(self.node, yaml.MappingNode)

    def make_error(self, problem: str) -> InputError:
        """Return the error to raise for a problem with this value, with its location in front."""
        return InputError(f"{self.location}: {problem}")

    def as_text(self) -> str:
        """Return a scalar as it was typed, without the space around it."""
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.make_error("this must be one value, not a list or a table")
        return str(self.node.value).strip()

    def as_boolean(self) -> bool:
        """Return a word such as `true` or `no` as a bool."""
        return parse_boolean(self.as_text(), self.location)

    def parse_with(self, parse: Callable[[str], T]) -> T:
        """Return what `parse` makes of a scalar. If it raises InputError, add the value's location."""
        text = self.as_text()
        try:
            return parse(text)
        except InputError as error:
            raise self.make_error(str(error)) from None

    def as_list(self) -> list["YamlValue"]:
        """Return the entries of a list. Null is an empty list, and anything else is a list of one."""
        if isinstance(self.node, yaml.SequenceNode):
            return [replace(self, node=node) for node in self.node.value]
        if self.is_null:
            return []
        return [self]

    def as_words(self, separator: re.Pattern[str] = _WORD_SEPARATOR) -> list["YamlValue"]:
        """Return the entries of a list, each split into words, so that `12, 13` is the same as `[12, 13]`."""
        words = []
        for entry in self.as_list():
            for word in separator.split(entry.as_text()):
                if word.strip():
                    node = yaml.ScalarNode(tag="", value=word, start_mark=entry.node.start_mark)
                    words.append(replace(self, node=node))
        return words

    def as_table(self, known_keys: Iterable[str]) -> dict[str, "YamlValue"]:
        """Return a table's values by key. A key may be typed in any letter case, and with `_` for `-`.

        As YAML has it, `<<: *other` brings in those keys of other tables that this one lacks.
        """
        return self._read_table(list(known_keys), nodes_read=[])

    def _read_table(self, known_keys: list[str], nodes_read: list[yaml.Node]) -> dict[str, "YamlValue"]:
        """Return the table with what it merges. `nodes_read` keeps a table that merges itself from being read again."""
        if self.node in nodes_read:
            return {}
        nodes_read.append(self.node)
        if self.is_null:
            return {}
        if not self.is_table:
            raise self.make_error(f"this must be a table, with keys such as `{known_keys[0]}:`")
        table: dict[str, YamlValue] = {}
        merged_tables = []
        for key_node, value_node in self.node.value:
            typed_key = replace(self, node=key_node)
            key = typed_key.as_text().lower().replace("_", "-")
            if key == _MERGE_KEY:
                merged_tables += replace(self, node=value_node).as_list()
                continue
            if key.startswith(_IGNORED_KEY_PREFIXES):
                continue
            if key not in known_keys:
                raise typed_key.make_error(
                    f"{typed_key.as_text()!r} is not a key here; {did_you_mean(key, known_keys)}"
                )
            if key in table:
                raise typed_key.make_error(f"{key} is given twice")
            table[key] = YamlValue(value_node, self.file, key)
        for merged_table in merged_tables:
            table = merged_table._read_table(known_keys, nodes_read) | table
        return table


def read_yaml(path: Path) -> YamlValue:
    """Return the top value of a YAML file.

    Two slips are forgiven: a tab, which YAML forbids in indentation, counts as two spaces, and a no-break space, which
    text from a web page has, counts as one space.
    """
    typed_text = read_text(path)
    text = typed_text.replace("\t", "  ").replace(_NO_BREAK_SPACE, " ")
    try:
        node = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        raise InputError(_describe_syntax_error(error, path, typed_text)) from None
    except yaml.reader.ReaderError as error:
        line = text[: error.position].count("\n") + 1
        raise InputError(f"{path}, line {line}: this is not valid YAML: it has a control character") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a matrix file") from None
    if node is None:  # the file is empty
        node = yaml.ScalarNode(tag="", value="")
    return YamlValue(node, file=str(path), key="")


def _describe_syntax_error(error: yaml.MarkedYAMLError, path: Path, typed_text: str) -> str:
    location = str(path)
    if error.problem_mark:
        location += f", line {error.problem_mark.line + 1}"
    message = f"{location}: this is not valid YAML: {error.problem}"
    if _TAB_IN_INDENTATION.search(typed_text):
        message += "; indent it with spaces, not tabs"
    return message
