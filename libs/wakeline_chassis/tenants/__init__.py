"""Per-tenant settings in each service: the retention period, the rate limit, search and the spend threshold."""
