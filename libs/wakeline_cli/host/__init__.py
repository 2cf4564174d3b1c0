"""What the local platform needs from the operating system: files, locks, ports and processes."""
