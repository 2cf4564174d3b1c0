"""Runs an outside agent, which is a program that speaks the Agent Client Protocol (ACP)."""
