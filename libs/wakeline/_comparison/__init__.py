"""Compares a run with the run that repeats it, and a whole replay with its source runs."""
