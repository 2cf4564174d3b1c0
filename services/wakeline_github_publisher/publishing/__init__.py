"""Publishes assessments, comments and checks to GitHub, so that each appears once."""
