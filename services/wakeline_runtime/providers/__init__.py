"""Model providers, one wire format to a file."""
