"""The control API that `SandboxClient` calls to act as GitHub users, inspect state and inject faults."""
