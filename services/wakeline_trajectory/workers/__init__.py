"""The trajectory service's background workers."""
