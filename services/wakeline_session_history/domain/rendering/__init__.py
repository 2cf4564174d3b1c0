"""Renders a transcript as input that a model provider accepts. Rendering changes nothing that is stored."""
