"""This machine as it really is: its driver, its GPUs and its Pythons, asked in child processes."""
