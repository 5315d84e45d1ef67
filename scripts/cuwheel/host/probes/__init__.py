"""Probes: scripts that run in the Python under test. They use the standard library alone, and work from Python 3.8 on.

start.py runs one. A probe is a module with a function `run(emit, **request)`. It reports by calling `emit` with
keywords, and each such call, an event, is written at once as a line of JSON. So what happened before a crash is known.
"""
