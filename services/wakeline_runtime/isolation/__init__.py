"""Starts and terminates an agent's child processes, either in a bubblewrap sandbox or without isolation."""
