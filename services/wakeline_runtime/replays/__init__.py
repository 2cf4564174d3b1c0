"""Replays: runs the inputs of past runs again on another profile, without side effects."""
