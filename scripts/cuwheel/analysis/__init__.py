"""Find the faults of a wheel. Several commands build on this package; start reading at `analyser`.

A rule looks for one kind of fault. Most rules load the wheel in a model of a user's setup, called a scenario.
"""
