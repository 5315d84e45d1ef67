"""Tests of the model of the Linux and Windows loaders."""
