"""Keeps what each run did, and what it cost."""
