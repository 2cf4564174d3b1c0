"""Builds a turn's session entries and trajectory steps. Nothing here does I/O."""
