"""Put a failed load into words, for the findings of several rules and commands.

A `SitePackagesModel` is a model of the installed binaries, and its "own" binaries belong to the wheel being checked. A
"chain" is a sequence of binaries in which each loaded the next. The "importer" is the binary that needs a library, and
the "provider" is the file that it got.

Loads are simulated. A `LoadFailure` pairs an `attempt`, the load of one `target` binary, with its `fault`, the cause.
An attempt's `tier` says how the wheel's code asks for it, as by a plain import or inside a `try`. A `File` is an
installed binary, and a `LoadedBinary` is a `File` in a simulated process. A `Link` joins an importer to its provider.
"""

from cuwheel.binary.facts import BinaryFormat
from cuwheel.loader.attempts import LoadFailure, LoadTier
from cuwheel.loader.records import Fault, FaultKind, Link, LoadedBinary
from cuwheel.loader.site import GLOBAL_CUDA_FOLDER, SYSTEM32_FOLDER, File, SitePackagesModel
from cuwheel.util.text import list_first_few

PATCH_ADVICE = "cuwheel patch"  # the advice for a finding that this command fixes automatically


def describe_failure(failure: LoadFailure) -> str:
    """Return what the user sees go wrong, and why: `the import fails: undefined symbol x`."""
    # An attempt is `certain` unless the wheel's code makes it under a condition that cannot be decided.
    attempt = failure.attempt
    name = attempt.target.name if attempt.target else "a library"
    if attempt.at_first_call:
        symptom = "the first call fails"
    elif failure.is_doubtful:  # code that was not seen may have loaded what the attempt lacks
        symptom = f"{name} may not load"
    elif attempt.tier == LoadTier.IMPORTED and attempt.certain:
        symptom = "the import fails"
    elif attempt.tier == LoadTier.IMPORTED:
        symptom = f"{name} does not load, and the import may need it"
    elif attempt.tier == LoadTier.GUARDED:  # loaded inside a `try`
        symptom = f"{name} does not load, and the import hides that"
    else:
        symptom = f"{name} does not load"
    return f"{symptom}: {describe_fault(failure.fault)}"


def describe_fault(fault: Fault) -> str:
    """Return the loader's complaint: `libfoo.so is not found`."""
    if fault.kind == FaultKind.NO_SYMBOL:
        return f"undefined symbol {list_first_few(fault.symbols)}"
    # For the kinds below, `symbols[0]` is not a symbol: it is the missing version, or the file's defect.
    if fault.kind in (FaultKind.NO_VERSION, FaultKind.UNVERSIONED):
        return f"{fault.library} has no symbol version {fault.symbols[0]}"
    if fault.kind == FaultKind.DAMAGED:
        return f"{fault.library} is damaged: {fault.symbols[0]}"
    return f"{fault.library} is not found"


def capitalise(text: str) -> str:
    """Capitalise a leading "the". Any other first word may be a file's name, and stays as it is."""
    if text.startswith("the "):
        return "T" + text[1:]
    return text


def owning_package_label(file: File, site: SitePackagesModel) -> str:
    """Return the name and version of the package that installed a file."""
    return f"{file.package} {site.wheels[file.package].listing.version}"


def name_global_location(file: File) -> str:
    """Return where a file that no package installed is: the name of a search path, or else its folder."""
    if file.folder == SYSTEM32_FOLDER:
        return "System32"
    if file.folder != GLOBAL_CUDA_FOLDER:
        return file.folder
    if file.binary.format == BinaryFormat.PE:
        return "PATH"
    return "LD_LIBRARY_PATH"


def nearest_own_binary(loaded: LoadedBinary | None, site: SitePackagesModel) -> File | None:
    """Return the last of the wheel's own binaries in the chain to `loaded`. That may be `loaded` itself."""
    if loaded is None:
        return None
    for ancestor in reversed(loaded.chain):
        if site.is_own(ancestor.file):
            return ancestor.file
    return None


def member_to_blame(failure: LoadFailure, site: SitePackagesModel) -> str | None:
    """Return the wheel's file to report: its nearest binary, or else the Python file that asked for the library."""
    if own_binary := nearest_own_binary(failure.fault.importer, site):
        return own_binary.member
    return failure.fault.source or None


def load_chain_to(loaded: LoadedBinary | None, site: SitePackagesModel) -> tuple[str, ...]:
    """Return the labels of the chain from the wheel's nearest binary down to `loaded`."""
    if loaded is None:
        return ()
    ancestors = loaded.chain
    own_positions = [position for position, ancestor in enumerate(ancestors) if site.is_own(ancestor.file)]
    start = max(own_positions, default=0)
    return tuple(_label(ancestor.file, site) for ancestor in ancestors[start:])


def load_chain_of_link(link: Link, site: SitePackagesModel) -> tuple[str, ...]:
    """Return the labels of the chain that ends with the library which met a need."""
    return _chain_to_library(link.importer, link.name, link.provider, site)


def fault_chain(fault: Fault, site: SitePackagesModel) -> tuple[str, ...]:
    """Return the labels of the chain that ends with the library at fault."""
    return _chain_to_library(fault.importer, fault.library, fault.provider, site)


def _chain_to_library(
    importer: LoadedBinary | None, name: str, provider: LoadedBinary | None, site: SitePackagesModel
) -> tuple[str, ...]:
    labels = load_chain_to(importer, site)
    if provider:
        return (*labels, _label(provider.file, site))
    if name:
        return (*labels, f"{name} (not found)")
    return labels


def _label(file: File, site: SitePackagesModel) -> str:
    """Return a file's name, with where it comes from unless that is the wheel."""
    if site.is_own(file):
        return file.name
    return f"{file.name} ({file.package or name_global_location(file)})"
