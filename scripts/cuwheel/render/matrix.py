from cuwheel.render import matrix_tables  # ALIAS

findings = matrix_tables.tabulate_sweep
