"""Find out what this machine really has: its driver, its GPUs and its Pythons, which are asked in child processes."""
