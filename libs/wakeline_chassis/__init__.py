"""Infrastructure that all services share: identity, database, events, RPC and telemetry. It imports no service."""
