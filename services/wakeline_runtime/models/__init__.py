"""Model providers. `requests` writes a body, `streaming` sends it, and each API has a module that reads its replies.

What servers do differently from each other is listed in `dialects`.
"""
