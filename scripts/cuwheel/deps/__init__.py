"""Which wheels a user can end up with, and the facts of each."""
