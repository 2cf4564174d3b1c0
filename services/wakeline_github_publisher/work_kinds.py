"""The kinds of background work that the publisher schedules. The names are stored in the `work` table."""

DELIVERIES = "deliveries"
PUBLICATIONS = "publications"
ATTACHMENT_EXPIRY = "attachment_expiry"
REPLAY_EXPIRY = "replay_expiry"
RECOVERY = "recovery"
REDACTION = "redaction"
REMINDER = "reminder"
