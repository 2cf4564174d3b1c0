"""Authentication: verifies tokens, and describes the caller's tenant, user and role."""
