"""Builds the context of a review from a diff and the files around it. Nothing here reads from GitHub."""
