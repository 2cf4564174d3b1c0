"""Middleware in front of the simulated GitHub and model, which injects faults and logs requests."""
