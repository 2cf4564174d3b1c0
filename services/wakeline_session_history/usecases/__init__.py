"""The session history service's operations. Each runs in a database transaction."""
