"""Runs one turn of an execution: its state, its setup, and its writes to the database and the session."""
