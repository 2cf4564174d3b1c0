"""Keeps runs column by column, so that any filter and any grouping of a million runs takes one fast scan. No I/O."""
