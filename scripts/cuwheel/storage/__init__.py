"""The cache folder, files that appear whole or not at all, and locks between processes."""
