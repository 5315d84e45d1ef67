from cuwheel.render import text_report  # ALIAS

write_step = text_report.write_step
