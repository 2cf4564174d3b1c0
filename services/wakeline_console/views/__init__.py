"""Prepares records for display in templates. Nothing here calls a service."""
