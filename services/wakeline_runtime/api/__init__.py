"""The doors, and the conversion of messages."""
