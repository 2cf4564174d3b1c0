"""A stateless stand-in for a language model, which computes each response from the request alone.

Each provider API has a module that validates a request, converts it to a `Conversation` and serializes the `Reply`. The
`reviewer` package decides what to reply, and does not depend on any provider's format.
"""
