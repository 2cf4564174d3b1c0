"""The rules for runs, traces and model calls. Nothing in this package does I/O."""
