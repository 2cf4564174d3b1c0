"""Turns a transcript into input that a provider accepts. Nothing stored is changed."""
