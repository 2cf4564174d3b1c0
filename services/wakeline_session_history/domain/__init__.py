"""The rules for sessions, entries and context rendering. Nothing in this package does I/O."""
