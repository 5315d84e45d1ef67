"""The rules, and the scenarios in which they load a wheel. Several commands build on this; start at `analyser`."""
