"""Tests of resolving and fetching a wheel's dependencies."""
