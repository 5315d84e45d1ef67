"""Read a Windows DLL or program into a `Binary`."""

from typing import BinaryIO

from cuwheel.binary import fatbin
from cuwheel.binary.facts import Binary, Symbols
from cuwheel.binary.source import DamagedError, Source

SUFFIXES = (".dll", ".pyd", ".exe")
_MACHINES = {0x14C: "i686", 0x8664: "x86_64", 0xAA64: "aarch64"}
_IS_DLL = 0x2000


def read(stream: BinaryIO) -> Binary:
    import lief

    lief.logging.disable()
    stream.seek(0)
    image = lief.PE.parse(stream.read())
    if image is None:
        return Binary("pe", "unknown", defects=("it is not a readable PE file",))
    imports = [
        Symbols.of(
            (f"#{e.ordinal}" if e.is_ordinal else str(e.name) for e in library.entries), library=str(library.name)
        )
        for library in image.imports
    ]
    table = image.get_export()
    exports = [name for e in (table.entries if table else ()) for name in (str(e.name), f"#{e.ordinal}") if name]
    source = Source(stream)
    regions = [(s.offset, s.offset + s.size) for s in image.sections if s.name == ".nv_fatb"]
    try:
        fatbins = fatbin.read(source, (at for region in regions for at in fatbin.find(source, *region)))
    except DamagedError as error:
        return Binary("pe", "unknown", defects=(str(error),))
    return Binary(
        format="pe",
        machine=_MACHINES.get(image.header.machine.value, str(image.header.machine)),
        executable=not image.header.characteristics & _IS_DLL,
        needs=tuple(dict.fromkeys(group.library for group in imports)),
        imports=tuple(imports),
        exports=(Symbols.of(exports),),
        fatbins=fatbins,
    )
