"""Operating system support for the local platform: files, locks, ports and processes."""
