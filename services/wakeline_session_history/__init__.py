"""The session history service, which stores transcripts exactly as they were written."""
