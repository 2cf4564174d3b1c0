"""Keeps transcripts exactly as they were written."""
