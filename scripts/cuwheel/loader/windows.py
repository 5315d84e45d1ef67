"""The DLL search of Python 3.8 and later: loaded modules, the opened file's folder, add_dll_directory, the system.

Delay imports, forwarded exports and an old CUDA in System32 are not modelled.
"""

from cuwheel.loader.process import NO_SYMBOL, Fault, Found, Loaded, Process
from cuwheel.loader.site import File


class Windows(Process):
    def canonical(self, name: str) -> str:
        return name.lower()

    def answers_to(self, file: File) -> str:
        return file.name

    def search(self, name: str, importer: Loaded | None) -> Found | None:
        beside = [("its folder", importer.chain[0].file.folder)] if importer else []
        for how, folder in (*beside, *(("add_dll_directory", folder) for folder in self.folders)):
            for file in self.site.named(name):
                if file.folder == folder:
                    return Found(file, how)
        return self.from_system(name)

    def bind(self, fresh: list[Loaded], scope: list[Loaded]) -> list[Fault]:
        faults = []
        for importer in fresh:
            providers = {link.name: link.provider for link in self.links[importer.file.path]}
            for imports in importer.file.binary.imports:
                if provider := providers[imports.library]:
                    names = imports.names.difference(*(exports.names for exports in provider.file.binary.exports))
                    if names:
                        faults.append(Fault(NO_SYMBOL, importer, imports.library, tuple(sorted(names)), provider))
        return faults
