"""The whole platform on one machine: a supervisor, and the commands' side of starting and stopping it."""
