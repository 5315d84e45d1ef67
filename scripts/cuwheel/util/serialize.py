"""Convert dataclasses to plain JSON values and back, led by their annotations."""

import dataclasses
import enum
import functools
import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
_Converter = Callable[[Any], Any]
_JSON_TYPES: dict[Any, Any] = {float: (int, float), str: str, int: int, bool: bool}


def dump(value: Any) -> Any:
    """Return plain data for `value`. Fields marked `metadata={"private": True}` are left out."""
    if isinstance(value, str | int):
        return value
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if not field.metadata.get("private")]
        return {name: dump(getattr(value, name)) for name in names}
    if isinstance(value, tuple | list):
        return [dump(item) for item in value]
    if isinstance(value, dict):
        return {key: dump(item) for key, item in value.items()}
    return value


def load(cls: type[T], data: Any) -> T:
    """Undo `dump`. Unknown keys are ignored, and absent ones take their default.

    A value of the wrong type raises TypeError, and a word that its enum lacks raises ValueError.
    """
    convert = _converter(typing.cast("Any", cls))
    return typing.cast("T", convert(data))


@functools.cache
def _converter(annotation: Any) -> _Converter:
    """Return the function that turns plain data into a value of this type."""
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin in (tuple, list):
        return functools.partial(_to_sequence, origin, arguments[0])
    if origin is dict and arguments[1] is str:
        return _to_dict_of_strings
    if origin is dict:
        return functools.partial(_to_dict, arguments[1])
    if origin in (types.UnionType, typing.Union):  # always `X | None`
        return functools.partial(_to_optional, arguments[0])
    if isinstance(annotation, enum.EnumMeta):
        return annotation
    if dataclasses.is_dataclass(annotation):
        return functools.partial(_to_dataclass, annotation, typing.get_type_hints(annotation))
    return functools.partial(_checked, _JSON_TYPES.get(annotation, object))


def _to_dataclass(cls: Any, field_types: dict[str, Any], data: Any) -> Any:
    items = _checked(dict, data).items()
    return cls(**{name: _converter(field_types[name])(value) for name, value in items if name in field_types})


def _to_sequence(container: Any, item_type: Any, data: Any) -> Any:
    return container(map(_converter(item_type), _checked(list, data)))


def _to_dict(value_type: Any, data: Any) -> Any:
    convert = _converter(value_type)
    return {key: convert(value) for key, value in _checked(dict, data).items()}


def _to_dict_of_strings(data: Any) -> Any:
    """Check the values without a call for each, since a wheel's list of files is such a dict and can be long."""
    value_types = set(map(type, _checked(dict, data).values()))
    if not value_types <= {str}:
        raise TypeError(f"{data!r:.40} has the wrong type")
    return data


def _to_optional(value_type: Any, data: Any) -> Any:
    if data is None:
        return None
    return _converter(value_type)(data)


def _checked(expected_type: Any, value: Any) -> Any:
    if not isinstance(value, expected_type):
        raise TypeError(f"{value!r:.40} has the wrong type")
    return value
