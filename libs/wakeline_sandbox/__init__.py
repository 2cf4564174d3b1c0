"""A simulated GitHub and a stand-in model, for the demo, local reviews and the tests.

`python -m wakeline_sandbox` serves both on one loopback port, and `client.SandboxClient` drives it.
`changes.snapshot` and `sample.sample_change` make the changes that it opens pull requests for.
"""
