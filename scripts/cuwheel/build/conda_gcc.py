"""Install gcc from conda-forge, with a sysroot: the headers and libraries of an old glibc to link against.

That gives a manylinux wheel without a container, and a gcc that is old enough for the toolkit.

`FixedPathFolders` makes folders of scripts and links that have the same path in every build.
"""

import contextlib
import platform
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cuwheel.build.workspace import FixedPathFolders
from cuwheel.config.package_source_options import PackageSourceOptions
from cuwheel.host import conda_prefixes
from cuwheel.storage.files import atomic_write
from cuwheel.util import process

_DEFAULT_GLIBC = (2, 28)
# conda's libstdc++ is newer than a user's may be, so it goes into the binary, and stays hidden there.
# libgcc_s stays shared: glibc unwinds with the system's copy, and an exception that meets a second copy aborts.
_STATIC_RUNTIME = ("-static-libstdc++", "-Wl,--exclude-libs,libstdc++.a:libgcc.a")
_LIBGCC_LINKER_SCRIPT = b"GROUP ( -lgcc libgcc_s.so.1 )\n"
_BINUTILS = ("ar", "as", "ld", "nm", "objcopy", "objdump", "ranlib", "readelf", "strip")


@dataclass(frozen=True)
class CondaGcc:
    """An installed gcc."""

    major: str  # of its version
    cc: list[str]  # the command that compiles C, with the flags that it needs
    cxx: list[str]
    binutils: dict[str, str]  # the path of each tool, by its usual name


@contextlib.contextmanager
def install_conda_gcc(
    newest_major: int | None,
    glibc: tuple[int, ...] | None,
    package_source_options: PackageSourceOptions,
    folders: FixedPathFolders,
) -> Iterator[CondaGcc]:
    """Yield the newest gcc up to `newest_major`, with a sysroot for `glibc` or an older glibc.

    The installation is locked against removal from the cache until the context ends.
    """
    machine = platform.machine()
    subdir = "linux-64" if machine == "x86_64" else f"linux-{machine}"
    gcc_spec = f"gxx_impl_{subdir}"
    if newest_major:
        gcc_spec += f" <{newest_major + 1}"
    sysroot_spec = f"sysroot_{subdir} <={'.'.join(map(str, glibc or _DEFAULT_GLIBC))}"
    # The prefix is the folder that the packages are installed in. `_adjust` is called to edit it.
    with conda_prefixes.install_and_hold([gcc_spec, sysroot_spec], package_source_options, _adjust) as prefix:
        tool_prefix = f"{prefix}/bin/{machine}-conda-linux-gnu"
        flags = [*_STATIC_RUNTIME, "-idirafter", str(_link_python_headers(folders))]
        version = process.run([f"{tool_prefix}-g++", "-dumpversion"], logged=False).output.strip()
        yield CondaGcc(
            major=version.partition(".")[0],
            cc=[f"{tool_prefix}-gcc", *flags],
            cxx=[f"{tool_prefix}-g++", *flags],
            binutils={name: f"{tool_prefix}-{name}" for name in _BINUTILS},
        )


def _adjust(prefix: Path) -> bool:
    """Keep what this gcc links from depending on its own libraries. Return whether a file changed."""
    dropped_rpath = _drop_rpath(prefix)
    reordered_libgcc = _prefer_static_libgcc(prefix)
    return dropped_rpath or reordered_libgcc


def _prefer_static_libgcc(prefix: Path) -> bool:
    """Make the linker search libgcc.a before libgcc_s.so.1. Return whether a file changed.

    libgcc.a has the arithmetic helpers, such as those for _Float16, which an old system's libgcc_s lacks. It does not
    have the unwinder, so that still comes from libgcc_s.
    """
    changed = False
    for linker_script in prefix.glob("lib/gcc/*/*/libgcc_s.so"):
        if linker_script.read_bytes() != _LIBGCC_LINKER_SCRIPT:
            with atomic_write(linker_script) as stream:
                stream.write(_LIBGCC_LINKER_SCRIPT)
            changed = True
    return changed


def _drop_rpath(prefix: Path) -> bool:
    """Edit gcc's specs file so that gcc adds no -rpath to its own folder. Return whether the file changed.

    The specs file does not quote that path, so a space in it would also break every link.
    """
    rpath_flag = re.compile(r"-rpath +[^%{}\n]*/" + re.escape(prefix.name) + r"/lib\b")
    changed = False
    for specs_file in prefix.glob("lib/gcc/*/*/specs"):
        text, count = rpath_flag.subn("", specs_file.read_text("utf-8"))
        if count:
            with atomic_write(specs_file) as stream:  # not in place: the old file is a hard link into conda's cache
                stream.write(text.encode())
            changed = True
    return changed


def _link_python_headers(folders: FixedPathFolders) -> Path:
    """Return a folder of links to Debian's pyconfig.h. It is under /usr/include/<machine>, which a sysroot hides."""
    found = Path("/usr/include").glob("*-linux-gnu/python3*")
    return folders.make("headers", links={str(headers.relative_to("/usr/include")): str(headers) for headers in found})
