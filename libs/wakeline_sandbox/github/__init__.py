"""A GitHub Enterprise Server with one App, over real git objects."""
