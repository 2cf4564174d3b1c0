"""Imports sessions from files, and exports them to files."""
