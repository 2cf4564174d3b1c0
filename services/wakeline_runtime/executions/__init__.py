"""Launching, controlling, reading and erasing executions. An execution is a queue of turns on one session."""
