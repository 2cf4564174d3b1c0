"""Erasing from every service, and the record that lets it be done again."""
