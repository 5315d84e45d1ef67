"""Find the members of a wheel that will not be what they seem once it is installed.

A member is a file in the wheel, named by its path there. A zip can record a Unix mode for each. Installers keep only
whether it may be run, and write a symbolic link as a text file that holds the link's target.
"""

import posixpath
import re
import stat
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from cuwheel.binary import elf
from cuwheel.wheel.archive import WheelArchive

_MODE_SHIFT = 16  # the mode is the upper half of a member's `external_attr`
_LIBRARY_NAME = re.compile(r"\.(so(\.\d[^/]*)?|dll|pyd)$", re.IGNORECASE)
_SCRIPTS_FOLDER = re.compile(r"[^/]+\.data/scripts/")
_LINKER_SCRIPT = re.compile(r"(?:INPUT|GROUP)\s*\(\s*(?P<input>[^\s()]+)\s*\)")
_MOST_LINKS_IN_A_CHAIN = 8  # so that a loop of links ends
_LONGEST_TEXT = 512  # in bytes; a link or a pointer of Git LFS is shorter, and a real library is longer
_PROGRAM_HEADERS_END = 1024  # how many bytes of an ELF file are read to tell a program from a library


@dataclass(frozen=True)
class Program:
    """A program that is installed without the permission to run. It is stored in the cache under these field names."""

    member: str
    is_named_in_code: bool  # the wheel's Python code has its file name
    may_get_chmod: bool  # a module that has its name also changes some file's mode
    wheel_has_chmod: bool = True  # any of the wheel's modules does


def read_texts(archive: WheelArchive) -> dict[str, str]:
    """Return the content of each symbolic link, and of each member that is named like a library and is too small."""
    texts = {}
    for member, info in archive.members.items():
        if info.file_size > _LONGEST_TEXT:
            continue
        if stat.S_ISLNK(info.external_attr >> _MODE_SHIFT) or _LIBRARY_NAME.search(member):
            content = archive.read(member)
            if b"\0" not in content:
                texts[member] = content.decode("utf-8", "replace")
    return texts


def resolve_link(member: str, texts: Mapping[str, str], members: Collection[str]) -> str | None:
    """Return the member that a text leads to as a link, or as a linker script with one input. Follow links to links."""
    for _ in range(_MOST_LINKS_IN_A_CHAIN):
        text = texts[member].strip()
        if script := _LINKER_SCRIPT.fullmatch(text):
            text = script["input"]
        member = posixpath.normpath(posixpath.join(posixpath.dirname(member), text))
        if member not in members:
            return None
        if member not in texts:
            return member
    return None


def find_programs_without_run_bit(archive: WheelArchive, elf_members: Collection[str]) -> list[str]:
    """Return the ELF programs, and the commands in the wheel's scripts folder, that pip does not make executable."""
    programs = []
    for member, info in archive.members.items():
        mode = info.external_attr >> _MODE_SHIFT
        if stat.S_ISREG(mode) and mode & 0o111:  # pip's own test
            continue
        if member in elf_members:
            if not _LIBRARY_NAME.search(member) and elf.is_program(archive.head(member, _PROGRAM_HEADERS_END)):
                programs.append(member)
        elif is_command(member) and archive.head(member, 2) == b"#!":
            programs.append(member)
    return programs


def is_command(member: str) -> bool:
    """Return whether a member is installed in the environment's folder of commands."""
    return _SCRIPTS_FOLDER.match(member) is not None


class ProgramUses:
    """Is given each Python file of a wheel, and notes how they treat these programs."""

    def __init__(self, programs: list[str]) -> None:
        self._programs = programs
        self._named: set[str] = set()
        self._with_chmod: set[str] = set()
        self._any_has_chmod = False

    def add(self, source: bytes) -> None:
        """Note the programs that one Python file names."""
        if self._programs and b"chmod" in source:
            self._any_has_chmod = True
        for member in self._programs:
            if member.rpartition("/")[2].encode() in source:
                self._named.add(member)
                if b"chmod" in source:
                    self._with_chmod.add(member)

    def describe(self) -> tuple[Program, ...]:
        """Return a record of each program."""
        return tuple(
            Program(member, member in self._named, member in self._with_chmod, self._any_has_chmod)
            for member in self._programs
        )
