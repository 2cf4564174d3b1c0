"""The logic for erasing a user or a tenant that all services share."""
