"""The trajectory service's operations. Each runs in a database transaction."""
