"""Tests of `cuwheel init`, which sets up a repository's workflows."""
