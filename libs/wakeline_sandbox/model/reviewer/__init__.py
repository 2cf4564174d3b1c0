"""The stand-in model's logic: reviews a pull request through the publisher's tools, using ruff and regex checks."""
