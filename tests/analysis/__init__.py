"""Tests of the code that finds a wheel's faults."""
