"""The wheel format: the zip, its metadata and tags, and the facts that cuwheel keeps of one."""
