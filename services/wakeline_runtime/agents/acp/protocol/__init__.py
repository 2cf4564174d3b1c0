"""The Agent Client Protocol, and the way by which an outside agent reaches a turn's tools."""
