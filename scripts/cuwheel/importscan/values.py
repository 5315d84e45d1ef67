"""Represent what is known of Python values, functions and variables when code is read instead of run."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

_MAX_STRINGS_PER_VALUE = 200


class _Unknown:
    """The type of UNKNOWN."""


# The `constant` of a value that is not known to be constant. None cannot serve, as it is a constant itself.
UNKNOWN: Any = _Unknown()


@dataclass(frozen=True)
class Value:
    """What an expression may evaluate to.

    Paths are built in endless ways, so a value is mostly just the strings that flowed into it, in order. Where a
    string was formatted, `*` stands for the part that is unknown.
    """

    strings: tuple[str, ...] = ()
    constant: Any = UNKNOWN
    computed: bool = False  # it went through a call or a path operator, so it is more than a bare name
    dotted_name: str = ""  # the module or attribute that it refers to, such as `ctypes.CDLL`
    function: "Function | None" = None  # set if it refers to a function that the wheel defines

    @classmethod
    def of(cls, constant: object) -> "Value":
        """Return the value of a constant."""
        if isinstance(constant, str):
            return cls((constant,), constant)
        return cls((), constant)

    @property
    def truth(self) -> bool | None:
        """Return whether the value counts as true in a condition, or None if that is not known."""
        if self.constant is UNKNOWN:
            return None
        return bool(self.constant)

    @property
    def pattern(self) -> str:
        """Return the value's text for use inside a longer string, or `*` if it is not known."""
        if isinstance(self.constant, str | int):
            return str(self.constant)
        return "*"


def merge_values(values: Iterable[Value], computed: bool = False) -> Value:
    """Return a value with the strings of all of `values`. It is not constant, even if there is only one of them."""
    parts = list(values)
    strings = tuple(dict.fromkeys(string for part in parts for string in part.strings))
    return Value(strings[:_MAX_STRINGS_PER_VALUE], computed=computed or any(part.computed for part in parts))


@dataclass(eq=False)
class Scope:
    """The variables of a module, or of one call of a function.

    Objects are not told apart: a module's scope holds the attribute `x` of all of them as the variable `.x`.
    """

    module: str
    package: str  # what a relative import starts from
    member: str  # the module's file in the wheel
    variables: dict[str, Value] = field(default_factory=dict)
    parent: "Scope | None" = None
    return_values: list[Value] = field(default_factory=list)

    def lookup(self, name: str) -> Value:
        """Return a variable's value. A name that no scope has, such as a builtin, stands for itself."""
        if name in self.variables:
            return self.variables[name]
        if self.parent:
            return self.parent.lookup(name)
        return Value(dotted_name=name)

    @property
    def module_scope(self) -> "Scope":
        """Return the outermost scope around this one."""
        if self.parent:
            return self.parent.module_scope
        return self


@dataclass(frozen=True)
class Function:
    """A function of the wheel's own, with the scope that it was defined in."""

    node: ast.FunctionDef
    scope: Scope
    takes_self: bool = False
