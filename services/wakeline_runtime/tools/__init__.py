"""The tools that an agent can call: workspace tools, the publisher's tools, and configured MCP servers."""
