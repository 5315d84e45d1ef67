from cuwheel.host.installed_package import ImportOptions, InstalledPackage  # ALIAS
from cuwheel.host.real_import import RealImport

Package = InstalledPackage
Loading = RealImport
__all__ = ["ImportOptions", "Loading", "Package"]
