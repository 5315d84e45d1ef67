"""Read the command line of gcc, clang or nvcc, and tell whether it plainly compiles one source file to one object."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

INCLUDE_OPTIONS = ("-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros")
NVCC_FLAG_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
SOURCE_FILE_OPTION = ""  # the `option` of an argument that names a source file

_SOURCE_SUFFIXES = (".cu", ".c", ".cc", ".cpp", ".cxx", ".c++", ".C")
_OUTPUT_OPTIONS = ("-o", "-MF", "-MT", "-MQ")
_DEPFILE_SWITCHES = ("-MD", "-MMD")
_NVCC_FORWARDING_OPTIONS = ("-Xcompiler", "-Xlinker", "-Xptxas", "-Xnvlink", "-Xfatbin", "-Xcicc", "-Xcudafe")
_OPTIONS_WITH_A_VALUE = (
    *INCLUDE_OPTIONS,
    *_OUTPUT_OPTIONS,
    *_NVCC_FORWARDING_OPTIONS,
    *("-ccbin", "-optf", "-D", "-U", "-x", "-Xclang", "-Xassembler", "-Xpreprocessor"),
)
_GCC_OPTIONS_JOINED_TO_A_VALUE = ("-I", "-D", "-U", "-isystem", "-iquote", "-idirafter", *_OUTPUT_OPTIONS)
_NVCC_OPTIONS_JOINED_TO_A_VALUE = ("-I", "-D", "-U")
# nvcc has two names for each option. The one on the right is that which this package and ccache understand.
_NVCC_SYNONYMS = {
    "--compile": "-c",
    "--device-c": "-dc",
    "--output-file": "-o",
    "--include-path": "-I",
    "--system-include": "-isystem",
    "--pre-include": "-include",
    "--define-macro": "-D",
    "--compiler-bindir": "-ccbin",
    "--compiler-options": "-Xcompiler",
    "--ptxas-options": "-Xptxas",
    "--options-file": "-optf",
    "--generate-dependencies-with-compile": "-MD",
    "--generate-nonsystem-dependencies-with-compile": "-MMD",
    "--generate-dependency-targets": "-MP",
    "--dependency-output": "-MF",
    "--dependency-target-name": "-MT",
    "-G": "--device-debug",  # ccache would take the next word for the value of gcc's -G
}
# With one of these, the compiler makes no object, prints its own paths, or puts its files where the build says.
_OPTIONS_OF_OTHER_WORK = re.compile(
    r"-(E|S|M|MM|MG|v|###|fsyntax-only|odir|objtemp)"
    r"|--?(verbose|dryrun|preprocess|ptx|cubin|fatbin|cuda|optix-ir|ltoir|time|keep|keep-dir|output-directory"
    r"|objdir-as-tempdir|generate-dependencies|generate-nonsystem-dependencies)(=.*)?"
)
# With one of these, even if nvcc only passes it on, there are more inputs or outputs than a source and an object:
# profiles, plugins, precompiled headers, modules and the build machine's CPU.
_HIDDEN_INPUT_OR_OUTPUT = re.compile(
    r"-fprofile|-fauto-profile|coverage|save-temps|split-dwarf|-fdump|-fstack-usage|-fplugin|specs"
    r"|-fpch|-include-pch|-header\b|-fmodule|-fdeps|=native|[ ,']-M|[ ,']@"
)


class CompilerArgument(NamedTuple):
    """A source file, or an option with its value if that is known to have one."""

    option: str
    value: str | None = None


class CompileCall(NamedTuple):
    """A call of a compiler, with its response files and nvcc's variables for flags spelt out."""

    compiler: str
    arguments: list[CompilerArgument]

    @property
    def is_nvcc(self) -> bool:
        """Return whether the compiler is nvcc."""
        return os.path.basename(self.compiler).startswith("nvcc")

    def values_of(self, option: str) -> list[str]:
        """Return the value of each occurrence of an option."""
        return [argument.value or "" for argument in self.arguments if argument.option == option]

    @property
    def is_plain_compile(self) -> bool:
        """Return whether it makes one object from one source file and its headers, and does nothing else."""
        if not self.values_of("-c") or len(self.values_of(SOURCE_FILE_OPTION)) != 1:
            return False
        if self.values_of("-Winvalid-pch") and self.values_of("-include"):  # CMake's way to use a precompiled header
            return False
        for option, value in self.arguments:
            if _OPTIONS_OF_OTHER_WORK.fullmatch(option):
                return False
            has_only_a_name = option in (SOURCE_FILE_OPTION, "-D", "-U", "-ccbin", *INCLUDE_OPTIONS, *_OUTPUT_OPTIONS)
            if not has_only_a_name and _HIDDEN_INPUT_OR_OUTPUT.search(f"{option} {value or ''}"):
                return False
        return True

    @property
    def object_file(self) -> str:
        """Return the path of the object that it writes."""
        if paths := self.values_of("-o"):
            return paths[-1]
        (source,) = self.values_of(SOURCE_FILE_OPTION)
        return os.path.splitext(os.path.basename(source))[0] + ".o"

    @property
    def depfile(self) -> str:
        """Return the path of the Makefile rule in which it lists the headers, or an empty string if it writes none."""
        if not any(self.values_of(switch) for switch in _DEPFILE_SWITCHES):
            return ""
        if paths := self.values_of("-MF"):
            return paths[-1]
        return os.path.splitext(self.object_file)[0] + ".d"

    @property
    def words(self) -> list[str]:
        """Return the command line."""
        return [self.compiler, *_join(self.arguments)]

    @property
    def words_without_outputs(self) -> list[str]:
        """Return the command line without -c, and without the options that only say which files to write."""
        left_out = ("-c", "-MP", *_DEPFILE_SWITCHES, *_OUTPUT_OPTIONS)
        return [self.compiler, *_join(argument for argument in self.arguments if argument.option not in left_out)]


def parse_compile_call(compiler: str, words: list[str], env: Mapping[str, str]) -> CompileCall:
    """Return the call. Raise OSError or ValueError for a response file or a variable that cannot be read surely."""
    call = CompileCall(compiler, [])
    if call.is_nvcc:
        before, after = (_split(env.get(name, "")) for name in NVCC_FLAG_VARIABLES)
        call.arguments.extend(_read_nvcc_arguments([*before, *words, *after]))
    else:
        call.arguments.extend(_read_gcc_arguments(words))
    return call


def _read_gcc_arguments(words: list[str]) -> Iterator[CompilerArgument]:
    remaining = iter(words)
    for word in remaining:
        if word.startswith("@"):
            yield from _read_gcc_arguments(_read_response_file(word.removeprefix("@")))
        elif word in _OPTIONS_WITH_A_VALUE:
            yield CompilerArgument(word, next(remaining, ""))
        else:
            yield _read_single_word(word, _GCC_OPTIONS_JOINED_TO_A_VALUE)


def _read_nvcc_arguments(words: list[str]) -> Iterator[CompilerArgument]:
    remaining = iter(words)
    for word in remaining:
        name, equals, value = word.partition("=")
        name = _NVCC_SYNONYMS.get(name, name)
        if name == "-dc":
            yield from (CompilerArgument("-rdc=true"), CompilerArgument("-c"))
        elif name not in _OPTIONS_WITH_A_VALUE:
            yield _read_single_word(name + equals + value, _NVCC_OPTIONS_JOINED_TO_A_VALUE)
        else:
            if not equals:
                value = next(remaining, "")
            if name == "-optf":
                for path in value.split(","):
                    yield from _read_nvcc_arguments(_read_response_file(path))
            else:
                yield CompilerArgument(name, value)


def _read_single_word(word: str, options_joined_to_a_value: Iterable[str]) -> CompilerArgument:
    for option in options_joined_to_a_value:
        if word.startswith(option):
            return CompilerArgument(option, word.removeprefix(option))
    if not word.startswith("-") and word.endswith(_SOURCE_SUFFIXES):
        return CompilerArgument(SOURCE_FILE_OPTION, word)
    return CompilerArgument(word)


def _read_response_file(path: str) -> list[str]:
    with open(path, encoding="utf-8") as stream:
        return _split(stream.read())


def _split(text: str) -> list[str]:
    if "\\" in text or "'" in text:
        raise ValueError("compilers differ from a shell, and from each other, in how they read such quoting")
    return shlex.split(text)


def _join(arguments: Iterable[CompilerArgument]) -> Iterator[str]:
    for option, value in arguments:
        if option != SOURCE_FILE_OPTION:
            yield option
        if value is not None:
            yield value
