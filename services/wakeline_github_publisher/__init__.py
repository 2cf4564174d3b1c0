"""Gives agents their tasks and tools, and publishes what they conclude to GitHub, once."""
