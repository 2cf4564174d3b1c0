"""Implements `wakeline review`: of a local or downloaded change in the sandbox, or of a pull request on GitHub."""
