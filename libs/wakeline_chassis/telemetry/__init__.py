"""Logs, metrics and traces. None holds users' text or a secret."""
