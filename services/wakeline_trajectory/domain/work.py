"""The kinds of background work. Each has one subject for a whole tenant."""

PURGE = "purge"
TENANT = "tenant"
