"""Measures the reviewer on commits with known faults. `make review-eval` runs it."""
