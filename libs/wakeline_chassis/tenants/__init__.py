"""Per-tenant settings in each service: the retention period and the rate limit."""
