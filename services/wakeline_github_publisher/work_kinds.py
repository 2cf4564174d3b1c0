"""The kinds of background work."""

from datetime import timedelta

DELIVERIES = "deliveries"
PUBLICATIONS = "publications"
ATTACHMENT_EXPIRY = "attachment_expiry"
RECOVERY = "recovery"
REDACTION = "redaction"
REMINDER = "reminder"

# How long a task waits for its agent before that is asked for again.
REMINDER_AFTER = timedelta(minutes=5)
