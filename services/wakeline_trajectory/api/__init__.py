"""The service's gRPC and HTTP endpoints, and its event handlers."""
