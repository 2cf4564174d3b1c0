"""What the service does, one transaction at a time."""
