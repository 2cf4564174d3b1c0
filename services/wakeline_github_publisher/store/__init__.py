"""The publisher's PostgreSQL tables, queries and migrations."""
