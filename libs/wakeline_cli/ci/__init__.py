"""Reviews a pull request from a GitHub Actions job, with no server and no App."""
