"""The trajectory service's tables, queries and migrations."""
