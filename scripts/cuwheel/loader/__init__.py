"""What ld.so or Windows would load from a set of wheels. Everything here is a pure function of records."""
