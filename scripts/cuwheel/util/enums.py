"""An enum of strings, which the standard library has only from Python 3.11 on."""

import enum


class StrEnum(str, enum.Enum):
    """A closed set of words. Each member compares, prints and is stored as its value."""

    __str__ = str.__str__
