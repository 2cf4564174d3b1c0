"""Asks an agent for a result that matches a JSON Schema, and validates its answer."""
