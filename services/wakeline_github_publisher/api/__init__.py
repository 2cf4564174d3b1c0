"""The publisher's gRPC, MCP and webhook endpoints."""
