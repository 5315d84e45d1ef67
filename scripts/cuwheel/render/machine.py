from cuwheel.render import json_report, sarif  # ALIAS

as_json = json_report.render
as_sarif = sarif.render
