from cuwheel.analysis.rules.corrupt_binary import check_wheel  # ALIAS

corrupt_binary = check_wheel  # ALIAS
