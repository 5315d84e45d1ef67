from cuwheel.host import disk  # ALIAS

DiskSite = disk.DiskSite  # ALIAS
loader_cache = disk.read_ld_so_cache  # ALIAS
