"""Logs, metrics and traces. None of them may contain users' text or a secret."""
