"""Prints API results for people. Text from a user or a model is always printed as plain text."""
