"""GitHub, known only by its base URL."""
