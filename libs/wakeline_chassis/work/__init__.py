"""Background work that survives a crash, held by one replica at a time."""
