"""The service's own kind of background work, and its one subject in each tenant."""

PURGE = "purge"
TENANT = "tenant"
