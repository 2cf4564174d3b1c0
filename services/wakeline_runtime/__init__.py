"""The runtime service: runs agents, and records each step before it takes the next."""
