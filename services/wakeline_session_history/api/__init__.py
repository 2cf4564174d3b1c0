"""The service's gRPC endpoint."""
