"""The Agent Client Protocol (ACP) client, and the MCP bridge that gives an external agent a turn's tools."""
