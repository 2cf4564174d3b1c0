"""The routes that `SandboxClient` calls: acting as people on GitHub, and looking behind the API."""
