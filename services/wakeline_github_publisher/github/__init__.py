"""The client for GitHub's REST and GraphQL APIs, on github.com, Enterprise Server or the sandbox."""
