"""The GitHub publisher service: gives agents review tasks and tools, and publishes each result to GitHub once."""
