"""Tests of `cuwheel report`, which merges the reports of a CI run's jobs."""
