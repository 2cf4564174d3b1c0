"""A simulated GitHub and a stand-in model, for the demo, local reviews and the tests.

`python -m wakeline_sandbox` serves both on one loopback port, and `client.SandboxClient` controls that server.
`changes.snapshot` and `sample.sample_change` package the git commits that the client opens pull requests for.
"""
