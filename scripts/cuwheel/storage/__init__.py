"""The cache folder, files that appear whole or not at all, and locks between processes."""

from cuwheel.storage import files as files  # ALIAS
