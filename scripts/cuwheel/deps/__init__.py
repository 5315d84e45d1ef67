"""Which wheels a user can end up with, and what each of them holds."""
