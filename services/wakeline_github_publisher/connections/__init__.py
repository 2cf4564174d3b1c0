"""Connections to GitHub App installations, their reviewers' policies, and linked accounts."""
