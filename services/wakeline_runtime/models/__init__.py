"""Clients for model provider APIs.

`request_bodies` builds a request, `send_request` sends it, and one module per API parses the response. `dialects` lists
the ways in which servers differ.
"""
