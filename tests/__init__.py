"""cuwheel's tests, in a folder for each of its packages."""
