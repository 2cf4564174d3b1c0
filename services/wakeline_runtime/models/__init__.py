"""Clients for model provider APIs.

`request_bodies` builds a request, `streaming` sends it, and one module per API parses the response. `dialects` lists
the ways in which servers differ.
"""
