"""Scripts that run in the Python under test. They use the standard library alone, and work from Python 3.8 on.

Each reads its request from the file that is its first argument, and appends events to its second, a JSON object on
each line. So what happened before a crash is known.
"""
