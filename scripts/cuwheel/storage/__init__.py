"""The cache folder, and files that appear whole or not at all."""
