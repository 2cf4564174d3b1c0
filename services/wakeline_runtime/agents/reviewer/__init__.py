"""The built-in reviewer: the built-in agent's turn on a pull request, which starts from a prepared first request."""
