"""Read prototypes, struct layouts and enum values from C headers, with libclang."""

import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clang.cindex import CursorKind, Diagnostic, Index, LinkageKind, TranslationUnit, TypeKind

from cuwheel.catalog.abi import unversioned

_FLOATS = (TypeKind.FLOAT, TypeKind.DOUBLE, TypeKind.LONGDOUBLE)
_UNSIGNED = (TypeKind.BOOL, TypeKind.UCHAR, TypeKind.USHORT, TypeKind.UINT, TypeKind.ULONG, TypeKind.ULONGLONG)
_SIGNED = (TypeKind.SCHAR, TypeKind.SHORT, TypeKind.INT, TypeKind.LONG, TypeKind.LONGLONG)


@dataclass
class Facts:
    """Types are spelt as the ABI sees them: without typedefs or const, and numbers by their width."""

    functions: dict[str, str] = field(default_factory=dict)
    structs: dict[str, str] = field(default_factory=dict)
    enums: dict[str, dict[str, int]] = field(default_factory=dict)

    def read(self, headers: Sequence[str], folder: Path, prefix: str) -> None:
        """Add the C functions whose names match `prefix`, and every enum that these headers themselves declare."""
        for cursor in _declarations(_parse(headers, folder).cursor):
            if cursor.kind == CursorKind.ENUM_DECL and Path(cursor.location.file.name).name in headers:
                self.spell(cursor.type)
            elif _is_exported(cursor) and re.match(prefix, cursor.spelling):
                self.functions[unversioned(cursor.spelling)] = self.spell(cursor.type)

    def spell(self, declared: Any) -> str:
        kind = declared.get_canonical()
        if kind.kind in (TypeKind.POINTER, TypeKind.LVALUEREFERENCE):
            return f"{self.spell(kind.get_pointee())}*"
        if kind.kind == TypeKind.INCOMPLETEARRAY:
            return f"{self.spell(kind.element_type)}*"
        if kind.kind == TypeKind.CONSTANTARRAY:
            return f"{self.spell(kind.element_type)}[{kind.element_count}]"
        if kind.kind == TypeKind.FUNCTIONPROTO:
            arguments = [*map(self.spell, kind.argument_types()), *["..."] * kind.is_function_variadic()]
            return f"{self.spell(kind.get_result())}({','.join(arguments)})"
        if kind.kind == TypeKind.ENUM:
            return self._enum(kind)
        if kind.kind == TypeKind.RECORD:
            return self._struct(kind)
        if kind.kind in (*_FLOATS, *_UNSIGNED, *_SIGNED):
            return f"{'f' if kind.kind in _FLOATS else 'u' if kind.kind in _UNSIGNED else 'i'}{kind.get_size() * 8}"
        return _name(kind)

    def _enum(self, kind: Any) -> str:
        members = kind.get_declaration().get_children()
        values = {one.spelling: one.enum_value for one in members if one.kind == CursorKind.ENUM_CONSTANT_DECL}
        name = _name(kind) or f"enum_of_{next(iter(values))}"
        self.enums[name] = values
        return name

    def _struct(self, kind: Any) -> str:
        """An incomplete struct is a handle, and has no layout. FILE is the C library's business."""
        name = _name(kind)
        if kind.get_size() < 0 or name in self.structs or name == "_IO_FILE":
            return name
        self.structs[name] = ""  # it may point to itself
        fields = " ".join(f"{one.get_field_offsetof() // 8}:{self.spell(one.type)}" for one in kind.get_fields())
        layout = f"size {kind.get_size()} align {kind.get_align()} {{{fields}}}"
        if not name:
            del self.structs[name]
            return layout
        self.structs[name] = layout
        return name


def _name(kind: Any) -> str:
    spelling = re.sub(r"\b(const|volatile|restrict|struct|union|enum)\b", "", kind.spelling).strip()
    return "" if "(" in spelling else spelling  # an unnamed type is spelt with its place in the file


def _parse(headers: Sequence[str], folder: Path) -> Any:
    """As C++, because some functions are declared only there."""
    builtin = subprocess.check_output(["g++", "-print-file-name=include"], text=True).strip()
    source = "".join(f"#include <{header}>\n" for header in headers)
    unit = Index.create().parse(
        "unit.cpp",
        ["-std=c++17", f"-I{folder}", f"-I{folder}/cccl", "-idirafter", builtin],
        [("unit.cpp", source)],
        TranslationUnit.PARSE_SKIP_FUNCTION_BODIES,
    )
    if errors := [str(one) for one in unit.diagnostics if one.severity >= Diagnostic.Error]:
        raise SystemExit(f"{', '.join(headers)} cannot be read: {errors[0]}")
    return unit


def _declarations(parent: Any) -> Iterator[Any]:
    for cursor in parent.get_children():
        if cursor.kind in (CursorKind.LINKAGE_SPEC, CursorKind.UNEXPOSED_DECL):
            yield from _declarations(cursor)
        else:
            yield cursor


def _is_exported(cursor: Any) -> bool:
    return bool(
        cursor.kind == CursorKind.FUNCTION_DECL
        and cursor.linkage == LinkageKind.EXTERNAL
        and cursor.mangled_name == cursor.spelling
    )
