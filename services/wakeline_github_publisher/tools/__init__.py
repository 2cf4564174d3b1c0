"""The tools with which an agent reads a pull request and submits its review."""
