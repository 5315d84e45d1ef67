"""Tests of reading which libraries a wheel's Python code loads."""
