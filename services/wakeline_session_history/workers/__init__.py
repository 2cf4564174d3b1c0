"""Background work, one job to a file."""
