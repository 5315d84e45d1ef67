"""Tell which functions lay outside libc until glibc 2.34 took in libdl, libpthread, librt, libutil and libanl.

Source: the NEWS file of glibc 2.34, and the symbols of those libraries in glibc 2.28.
"""

import re

MERGED_IN = (2, 34)
# Before that glibc, every CPython links these itself, so they are there for all that it loads.
LOADED_BY_PYTHON = ("libdl.so.2", "libpthread.so.0", "libutil.so.1")

_FUNCTIONS = {
    "librt.so.1": re.compile(
        r"shm_(open|unlink)|timer_(create|delete|getoverrun|gettime|settime)|lio_listio(64)?"
        r"|aio_(cancel|error|fsync|init|read|return|suspend|write)(64)?"
        r"|mq_(close|getattr|notify|open|receive|send|setattr|timedreceive|timedsend|unlink)"
    ),
    "libdl.so.2": re.compile(r"dl(addr1?|close|error|info|mopen|open|sym|vsym)"),
    "libpthread.so.0": re.compile(
        r"pthread_(create|join|detach|cancel|kill|once|sigmask|key_(create|delete)|[gs]etspecific|mutex_(try|timed)lock"
        r"|[gs]et(name|affinity)_np|(mutexattr|rwlock|rwlockattr|barrier|spin)_\w+)"
        r"|sem_(close|destroy|getvalue|init|open|post|timedwait|trywait|unlink|wait)"
    ),
    "libutil.so.1": re.compile(r"forkpty|openpty|login_tty"),
    "libanl.so.1": re.compile(r"getaddrinfo_a|gai_(cancel|error|suspend)"),
}
# For some of the system's libraries, those of the five that they link, and so load with them.
_BROUGHT_BY = {
    "librt.so.1": ("libpthread.so.0",),
    "libanl.so.1": ("libpthread.so.0",),
    "libcuda.so.1": ("libdl.so.2", "libpthread.so.0", "librt.so.1"),
}


def find_functions(symbols: frozenset[str]) -> dict[str, list[str]]:
    """Return those of the symbols that an older glibc has outside libc, by the library that has them."""
    found = {library: sorted(filter(pattern.fullmatch, symbols)) for library, pattern in _FUNCTIONS.items()}
    return {library: names for library, names in found.items() if names}


def brought_by(library: str) -> tuple[str, ...]:
    """Return a needed library, and those of glibc's five that it links, if it is the system's."""
    return (library, *_BROUGHT_BY.get(library, ()))
