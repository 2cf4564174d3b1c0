"""The API calls and file formats behind the `wakeline github` and `wakeline reviews` commands."""
