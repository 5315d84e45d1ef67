"""Read prototypes, struct layouts and enum values from C headers, with libclang.

A type is spelt as the ABI sees it, without typedefs or const, and a number by its width: `i32(char*,u64)`. So two
releases of a library agree on a spelling exactly when a call compiled for one fits the other.
"""

import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clang.cindex import CursorKind, Diagnostic, Index, LinkageKind, TranslationUnit, TypeKind

from cuwheel.catalog.abi import strip_version_from_symbol

# libclang has no annotations.
ClangType = Any
Cursor = Any

_FLOATS = (TypeKind.FLOAT, TypeKind.DOUBLE, TypeKind.LONGDOUBLE)
_UNSIGNED = (TypeKind.BOOL, TypeKind.UCHAR, TypeKind.USHORT, TypeKind.UINT, TypeKind.ULONG, TypeKind.ULONGLONG)
_SIGNED = (TypeKind.SCHAR, TypeKind.SHORT, TypeKind.INT, TypeKind.LONG, TypeKind.LONGLONG)
_NUMBER_PREFIXES = dict.fromkeys(_FLOATS, "f") | dict.fromkeys(_UNSIGNED, "u") | dict.fromkeys(_SIGNED, "i")
_BITS_PER_BYTE = 8


@dataclass
class Declarations:
    """What the headers of one release of a library declare, each by its name."""

    functions: dict[str, str] = field(default_factory=dict)  # the prototype
    structs: dict[str, str] = field(default_factory=dict)  # the layout
    enums: dict[str, dict[str, int]] = field(default_factory=dict)  # each enumerator's value

    def read(self, headers: Sequence[str], include_folder: Path, function_prefix: str) -> None:
        """Parse headers, and add each C function whose name starts with the regular expression `function_prefix`.

        The structs and enums that those functions use are added too. So is every other enum that is declared in
        `headers` themselves, as opposed to a file that they include.
        """
        for cursor in _top_level_declarations(_parse(headers, include_folder)):
            if cursor.kind == CursorKind.ENUM_DECL and Path(cursor.location.file.name).name in headers:
                self._spell(cursor.type)  # called only to record the enum
            elif _is_exported_c_function(cursor) and re.match(function_prefix, cursor.spelling):
                name = strip_version_from_symbol(cursor.spelling)  # nvJitLinkCreate for __nvJitLinkCreate_12_6
                self.functions[name] = self._spell(cursor.type)

    def _spell(self, declared_type: ClangType) -> str:
        """Return a type's spelling, and record the structs and enums that it leads to."""
        canonical = declared_type.get_canonical()
        kind = canonical.kind
        if kind in (TypeKind.POINTER, TypeKind.LVALUEREFERENCE):
            return f"{self._spell(canonical.get_pointee())}*"
        if kind == TypeKind.INCOMPLETEARRAY:
            return f"{self._spell(canonical.element_type)}*"
        if kind == TypeKind.CONSTANTARRAY:
            return f"{self._spell(canonical.element_type)}[{canonical.element_count}]"
        if kind == TypeKind.FUNCTIONPROTO:
            return self._spell_prototype(canonical)
        if kind == TypeKind.ENUM:
            return self._record_enum(canonical)
        if kind == TypeKind.RECORD:
            return self._record_struct(canonical)
        if kind in _NUMBER_PREFIXES:
            return f"{_NUMBER_PREFIXES[kind]}{canonical.get_size() * _BITS_PER_BYTE}"
        return _type_name(canonical)

    def _spell_prototype(self, function: ClangType) -> str:
        arguments = [self._spell(argument) for argument in function.argument_types()]
        if function.is_function_variadic():
            arguments.append("...")
        result = self._spell(function.get_result())
        return f"{result}({','.join(arguments)})"

    def _record_enum(self, enum: ClangType) -> str:
        """Record an enum's values, and return its name. An anonymous enum is named after its first value."""
        values = {}
        for child in enum.get_declaration().get_children():
            if child.kind == CursorKind.ENUM_CONSTANT_DECL:
                values[child.spelling] = child.enum_value
        name = _type_name(enum)
        if not name:
            name = f"enum_of_{next(iter(values))}"
        self.enums[name] = values
        return name

    def _record_struct(self, struct: ClangType) -> str:
        """Record the layout of a struct or a union, and return its name. If it is anonymous, return the layout."""
        name = _type_name(struct)
        is_handle = struct.get_size() < 0  # it is incomplete, and so has no layout
        is_file = name == "_IO_FILE"  # FILE belongs to the C library, not to CUDA
        if is_handle or is_file or name in self.structs:
            return name

        self.structs[name] = ""  # a placeholder, which ends the recursion if it points to itself
        members = []
        for member in struct.get_fields():
            offset = member.get_field_offsetof() // _BITS_PER_BYTE
            members.append(f"{offset}:{self._spell(member.type)}")
        layout = f"size {struct.get_size()} align {struct.get_align()} {{{' '.join(members)}}}"
        if not name:
            del self.structs[name]
            return layout
        self.structs[name] = layout
        return name


def _type_name(clang_type: ClangType) -> str:
    """Return a type's name without qualifiers, or an empty string if it has none."""
    spelling = re.sub(r"\b(const|volatile|restrict|struct|union|enum)\b", "", clang_type.spelling).strip()
    if "(" in spelling:  # clang spells an unnamed type with its place in the file, in parentheses
        return ""
    return spelling


def _parse(headers: Sequence[str], include_folder: Path) -> Cursor:
    """Parse headers together, and return the root. They are read as C++, as some functions are declared only there."""
    compiler_headers = subprocess.check_output(["g++", "-print-file-name=include"], text=True).strip()
    source = "".join(f"#include <{header}>\n" for header in headers)
    unit = Index.create().parse(
        "unit.cpp",
        args=["-std=c++17", f"-I{include_folder}", f"-I{include_folder}/cccl", "-idirafter", compiler_headers],
        unsaved_files=[("unit.cpp", source)],
        options=TranslationUnit.PARSE_SKIP_FUNCTION_BODIES,
    )
    for diagnostic in unit.diagnostics:
        if diagnostic.severity >= Diagnostic.Error:
            raise SystemExit(f"{', '.join(headers)} cannot be read: {diagnostic}")
    return unit.cursor


def _top_level_declarations(parent: Cursor) -> Iterator[Cursor]:
    """Yield what is declared directly in `parent`, or in its `extern "C"` blocks."""
    for cursor in parent.get_children():
        if cursor.kind in (CursorKind.LINKAGE_SPEC, CursorKind.UNEXPOSED_DECL):
            yield from _top_level_declarations(cursor)
        else:
            yield cursor


def _is_exported_c_function(cursor: Cursor) -> bool:
    if cursor.kind != CursorKind.FUNCTION_DECL or cursor.linkage != LinkageKind.EXTERNAL:
        return False
    return bool(cursor.mangled_name == cursor.spelling)
