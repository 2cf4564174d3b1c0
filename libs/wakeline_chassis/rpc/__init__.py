"""The gRPC server, and the checks that every call passes through."""
