"""The runtime's gRPC endpoints and event handlers."""
