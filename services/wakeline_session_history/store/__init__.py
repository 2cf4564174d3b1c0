"""The session history service's tables, queries and migrations."""
