"""The session history service's background workers."""
