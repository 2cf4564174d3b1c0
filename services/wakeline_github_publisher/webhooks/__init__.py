"""GitHub's webhooks: parsing and storing them, opening their tasks, and fetching the ones that were missed."""
