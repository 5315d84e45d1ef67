"""Work out how a user reaches each binary that importing a package leaves alone, for the probe that then loads it.

A `File` is one of the package's installed binaries, and its `member` is its path in the wheel. The package's `script`
is an outline of its Python code. A "wrapper" is a library that `cuwheel wrap` adds, which opens CUDA's at run time.

The probe is the script that really imports the package and loads its binaries, in another process. The "site" holds the
installed binaries of all packages, and a package's `facts` are what was read from its files.

A wheel's `listing` has its name, version, requirements and file names. `variants` deals with the builds of one library
for several CUDA or torch versions.
"""

import os
from collections.abc import Iterator
from typing import Any

from cuwheel.catalog import libraries
from cuwheel.host.installed_package import InstalledPackage
from cuwheel.importscan.script import StepKind, is_for_users
from cuwheel.loader import step_targets, variants
from cuwheel.loader.site import File
from cuwheel.wheel.listing import installed_path


def describe_later_loads(package: InstalledPackage, wrappers: list[File]) -> Iterator[dict[str, Any]]:
    """Yield the probe's entry for each extension module, and each library that uses CUDA or that Python opens.

    The builds of one library for several CUDA versions or Pythons share an entry, and `paths` lists them. `loader` is
    the Python module whose import loads the binary, and `module` is the binary's own module name. Either may be empty.
    """
    files = [file for file in package.files if file.binary.machine == package.installation.target.machine]
    # The builds for AMD's or Intel's GPUs, which no CUDA user loads.
    other_vendors = variants.builds_for_other_vendors(files)
    extension_modules = [file for file in files if file.is_extension_module and _module_name(file)]
    opened_by_python = [file for file in files if not file.binary.executable and _find_loading_module(file, package)]
    to_load = dict.fromkeys((*extension_modules, *_top_level_cuda_binaries(files, wrappers), *opened_by_python))
    described: set[File] = set(other_vendors)
    # A family is the builds of one library for several CUDA or torch versions. Any other binary stands alone.
    for builds in variants.group_by_family(to_load):
        file = builds[-1]
        if file in described:
            continue
        for_other_pythons = package.site.builds_for_other_pythons(file)
        described.update(for_other_pythons)
        module = ""
        if len(builds) == 1 and file in extension_modules:
            module = _module_name(file)
        if _is_for_developers(module):
            continue
        yield {
            "member": file.member,
            "paths": [os.path.realpath(build.path) for build in (*reversed(builds), *for_other_pythons)],
            "loader": _name_for_users(_find_loading_module(file, package), package),
            "module": _name_for_users(module, package),
        }


def _is_for_developers(module: str) -> bool:
    """Return whether a module belongs to the wheel's tests, examples or scripts. A private module does not."""
    return not is_for_users(".".join(name.lstrip("_") for name in module.split(".")))


def _module_name(file: File) -> str:
    """Return the dotted name of an extension module, or an empty string if Python cannot import it where it lies."""
    names = installed_path(file.member).removesuffix(file.name).split("/")
    names[-1] = file.name.partition(".")[0]
    if all(name.isidentifier() for name in names):
        return ".".join(names)
    return ""


def _find_loading_module(file: File, package: InstalledPackage) -> str:
    """Return the first Python module whose import loads a binary, or an empty string. It may prepare the load."""
    for module, step in package.facts.script.loading_steps:
        if step.kind == StepKind.IMPORT:
            loads_file = step.names[0] == _module_name(file)
        else:
            loads_file = file in step_targets.find_files(step, package.name, package.site)
        if loads_file and not _is_for_developers(module) and not module.endswith("__main__"):
            return module
    return ""


def _name_for_users(module: str, package: InstalledPackage) -> str:
    """Return the name under which a module is imported.

    With a .pth file, a wheel can put its `plugin.host.cuda` in the place of another package's `host.cuda`. Its own
    code then imports it by that name.
    """
    listing = package.facts.listing
    inner_name = module.partition(".")[2]
    if not inner_name or not any(path.endswith(".pth") for path in listing.installed):
        return module
    inner_package = ".".join(inner_name.split(".")[:2])
    # `without_imported` returns those of the given modules that the wheel's code does not import.
    is_imported_by_that_name = not package.facts.script.without_imported([inner_package])
    if "." in inner_package and is_imported_by_that_name:
        return inner_name
    return module


def _top_level_cuda_binaries(files: list[File], wrappers: list[File]) -> list[File]:
    """Return the libraries that use CUDA, directly or through another of `files`, and that none of `files` links."""
    linked_names: set[str] = set()  # in lower case, since Windows ignores case
    for file in files:
        linked_names.update(name.lower() for name in file.binary.needs)

    # Fatbins are containers of GPU code.
    cuda_users = {file.name.lower() for file in files if file in wrappers or file.binary.fatbins}
    while True:  # each round finds the files that link one which was found before
        found = set()
        for file in files:
            if any(name.lower() in cuda_users or libraries.identify(name) for name in file.binary.needs):
                found.add(file.name.lower())
        if found <= cuda_users:
            break
        cuda_users |= found

    top_level_names = cuda_users - linked_names
    return [file for file in files if file.name.lower() in top_level_names and not file.binary.executable]
