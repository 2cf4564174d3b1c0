"""OpenTelemetry's protocol, and the conventions by which agents describe themselves in it."""
