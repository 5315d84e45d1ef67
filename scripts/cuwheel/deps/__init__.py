"""Work out which versions of a wheel's dependencies a user can end up with, and read what those wheels hold."""
