"""Data as people read it. Whatever a user or a model wrote is printed as plain text."""
