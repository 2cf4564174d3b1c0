"""Runs the whole platform on one machine, under a supervisor process that commands start and stop."""
