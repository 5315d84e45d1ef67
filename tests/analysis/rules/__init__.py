"""Tests of the rules, each of which finds one kind of fault in a wheel."""
