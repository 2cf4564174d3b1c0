"""Parses OTLP exports, and interprets their spans by the conventions of the tracing libraries."""
