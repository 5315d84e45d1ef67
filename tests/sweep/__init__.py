"""Tests of `cuwheel sweep`, which retests wheels with their newest dependencies."""
