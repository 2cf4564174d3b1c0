"""The kinds of background work."""

DELIVERIES = "deliveries"
PUBLICATIONS = "publications"
ATTACHMENT_EXPIRY = "attachment_expiry"
RECOVERY = "recovery"
