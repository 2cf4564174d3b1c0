"""A simulated GitHub Enterprise Server with one App, backed by real git repositories."""
