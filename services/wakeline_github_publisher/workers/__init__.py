"""Background actors, one to a file."""
