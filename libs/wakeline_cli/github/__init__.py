"""Administers a tenant's use of GitHub: the files that an operator brings, and the calls that store them."""
