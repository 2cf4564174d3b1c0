"""What stands between a caller and the simulation: injected faults, and the log of requests."""
