"""Per-tenant settings in each service: the retention period, the rate limit and whether search is on."""
