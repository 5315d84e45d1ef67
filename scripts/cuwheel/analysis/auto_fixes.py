"""Work out the edits with which `cuwheel patch` gets a library installed, or leads the loader to it.

A `SitePackagesModel` is a model of the installed binaries, and its "own" binaries belong to the wheel being checked.
The "importer" is the binary that needs a library, and the "provider" is the installed file that it should get. A
`Fault` is one reason why a load fails. A "major" is the first number of a CUDA release: 12 for 12.4.

A `File` is an installed binary. Its `member` is its path in its wheel, and its `binary` is what was read from it. A
`LoadedBinary` is a `File` in a simulated process. A "component" is a part of CUDA that NVIDIA publishes as one package.
"""

import glob
import posixpath

from cuwheel.analysis import cuda_majors
from cuwheel.analysis.messages import nearest_own_binary
from cuwheel.binary.facts import BinaryFormat
from cuwheel.catalog import libraries, platforms, releases
from cuwheel.catalog.versions import version_tuple
from cuwheel.loader.ordering import sort_dependencies_first
from cuwheel.loader.records import Fault, FaultKind, LoadedBinary
from cuwheel.loader.site import File, SitePackagesModel, windows_path
from cuwheel.results.fixes import AddSearchPath, FindDlls, Require

_FIRST_MAJOR_ON_PYPI = 11


def reach_through_rpath(
    importer: LoadedBinary | None, name: str, provider: File, site: SitePackagesModel
) -> tuple[AddSearchPath, ...]:
    """Return the RPATH edit that makes the loader find `provider` for the library `name`.

    Return no edit if changing an ELF file of the wheel cannot achieve that.
    """
    own_binary = nearest_own_binary(importer, site)
    if importer is None or own_binary is None or own_binary.binary.format != BinaryFormat.ELF:
        return ()
    if "/" in name:  # the loader does not search for a name that is a path
        return ()
    folder = posixpath.relpath(provider.folder, own_binary.folder)
    entry = "$ORIGIN" if folder == "." else f"$ORIGIN/{folder}"
    # If the importer belongs to a dependency, it may ignore the search path of the wheel's binary. `link` then makes
    # the wheel's binary need the library too (DT_NEEDED), so that it is already loaded when the importer asks for it.
    is_needed_by_dependency = own_binary is not importer.file
    return (AddSearchPath(own_binary.member, name, entry, provider.package, link=is_needed_by_dependency),)


def reach_dll(provider: File, site: SitePackagesModel, load: bool, name_pattern: str = "") -> FindDlls:
    """Return the edit that leads Windows to a DLL and to all that it needs.

    With `load`, the package will load those DLLs when it is imported. Otherwise it will add their folders to the DLL
    search. `name_pattern`, if given, is a glob to use in place of the provider's file name.
    """

    def installed_needs(dll: File) -> list[File]:
        needs = []
        for name in dll.binary.needs:
            copies = site.files_named(name)
            if copies and not platforms.is_system(name):
                neighbours = [copy for copy in copies if copy.folder == dll.folder]
                needs.append((neighbours or copies)[0])
        return needs

    dlls = sort_dependencies_first([provider], installed_needs)  # so the provider is the last
    patterns = [glob.escape(windows_path(dll.member)) for dll in dlls]
    if name_pattern:
        patterns[-1] = posixpath.join(posixpath.dirname(patterns[-1]), name_pattern)
    return FindDlls(tuple(patterns), load)


def require_nvidia_package(fault: Fault, site: SitePackagesModel, stated_cuda: str = "") -> Require | None:
    """Return the requirement on NVIDIA's package for a fault's library, or None if no package is known.

    `stated_cuda` is the version that the user or the toolkit says that the wheel was built with.
    """
    library = libraries.identify(fault.library)
    if library is None or libraries.is_renamed(fault.library):  # no package has auditwheel's renamed copy
        return None
    major = _choose_major(library, fault, site, stated_cuda)
    if major is None or major < _FIRST_MAJOR_ON_PYPI:
        return None

    package = library.component.package(major)
    if library.component.addon:  # such as cuDNN, whose version numbers are independent of CUDA's
        if library.version:
            # `version` is the number in the file's name, and this stands for `package>=lowest,<below`.
            return Require(package, lowest=str(library.version), below=str(library.version + 1))
        return Require(package)
    if major < libraries.FIRST_MAJOR_WITHOUT_SUFFIX:
        return Require(package)
    # The package's name has no suffix such as -cu12, so only a version range keeps it within one major.
    if first_version := releases.first_version(package, f"{major}.0"):
        return Require(package, lowest=first_version, below=str(version_tuple(first_version)[0] + 1))
    return Require(package)


def _choose_major(library: libraries.Library, fault: Fault, site: SitePackagesModel, stated_cuda: str) -> int | None:
    """Return the CUDA major for which the wheel needs a library, or None if that cannot be determined."""
    possible = set(library.majors)  # empty if the library's file name implies no major
    likeliest_first = cuda_majors.majors_likeliest_first(site.root, stated_cuda)  # `root` is the wheel being checked
    if own_binary := nearest_own_binary(fault.importer, site):
        linked = cuda_majors.linked_majors(own_binary.binary)
        if not possible:
            possible = set(linked)
        elif possible & linked:
            possible &= linked
        compiled = cuda_majors.compiler_major(own_binary.binary)
        if compiled is not None:
            likeliest_first.insert(0, compiled)
    if fault.kind == FaultKind.NOT_INSTALLED:  # a wrapper from `cuwheel wrap` found no library to open
        likeliest_first = [int(fault.symbols[0])]  # for this kind of fault, `symbols` holds the wanted major
    if len(possible) == 1:
        likeliest_first += possible
    return next((major for major in likeliest_first if not possible or major in possible), None)
