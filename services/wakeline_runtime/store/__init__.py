"""The runtime's stored records, tables, queries and migrations."""
