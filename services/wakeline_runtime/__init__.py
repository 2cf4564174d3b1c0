"""Runs agents, and keeps a record of each step before it takes the next."""
