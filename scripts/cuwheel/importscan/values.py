"""What is known of a Python expression without running it."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

_MOST_TEXTS = 200


class _Unknown:
    """The constant of a value that is not constant."""


UNKNOWN: Any = _Unknown()


@dataclass(frozen=True)
class Value:
    """Paths are built in endless ways, so a value is just the strings that flowed into it, in order.

    Where a string was formatted, `*` stands for what is unknown.
    """

    texts: tuple[str, ...] = ()
    constant: Any = UNKNOWN
    computed: bool = False  # it went through a call or a path operator, so it is more than a bare name
    dotted: str = ""  # the module or attribute that it refers to: `ctypes.CDLL`
    code: "Code | None" = None

    @classmethod
    def of(cls, constant: object) -> "Value":
        return cls((constant,) if isinstance(constant, str) else (), constant)

    @property
    def truth(self) -> bool | None:
        return None if self.constant is UNKNOWN else bool(self.constant)

    @property
    def pattern(self) -> str:
        """How it reads inside a longer string."""
        if isinstance(self.constant, str | int):
            return str(self.constant)
        return "*"


def merge(values: Iterable[Value], computed: bool = False) -> Value:
    parts = list(values)
    texts = tuple(dict.fromkeys(text for value in parts for text in value.texts))
    return Value(texts[:_MOST_TEXTS], computed=computed or any(value.computed for value in parts))


@dataclass(eq=False)
class Scope:
    module: str
    package: str
    member: str
    names: dict[str, Value] = field(default_factory=dict)
    parent: "Scope | None" = None
    returned: list[Value] = field(default_factory=list)

    def lookup(self, name: str) -> Value:
        if name in self.names:
            return self.names[name]
        return self.parent.lookup(name) if self.parent else Value(dotted=name)

    @property
    def outermost(self) -> "Scope":
        return self.parent.outermost if self.parent else self


@dataclass(frozen=True)
class Code:
    """A function of the wheel's own, with the scope that it was defined in."""

    node: ast.FunctionDef
    scope: Scope
    method: bool = False
