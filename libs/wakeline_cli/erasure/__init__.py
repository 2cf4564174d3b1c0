"""Erases a user's or a tenant's data from every service, and records that so it can be repeated after a restore."""
