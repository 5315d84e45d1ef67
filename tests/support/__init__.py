"""Helpers that the tests share: builders of small binaries and wheels, and stand-ins for servers."""
