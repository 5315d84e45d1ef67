"""Programs from conda-forge, installed once into the cache."""

import asyncio

from cuwheel.cache import default_root
from cuwheel.files import locked


def conda_program(package, program):
    import rattler

    prefix = default_root() / "tools" / package.replace("=", "-")

    async def install():
        records = await rattler.solve(["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, show_progress=False)

    with locked(prefix.with_name(f"{prefix.name}.lock")):
        if not (prefix / "bin" / program).exists():
            asyncio.run(install())
    return prefix / "bin" / program
