from cuwheel.analysis.rules.missing_arch import check_wheel  # ALIAS

missing_arch = check_wheel  # ALIAS
