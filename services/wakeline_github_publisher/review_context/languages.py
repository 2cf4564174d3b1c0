"""Tells from a path whether a file is source code, which other files can use its names, and whether it is a test."""

import re

# The languages of one family can refer to each other's definitions by name.
_FAMILIES = {
    "python": "py pyi pyx",
    "go": "go",
    "javascript": "js jsx mjs cjs ts tsx mts cts vue svelte astro",
    "jvm": "java kt kts scala groovy",
    "c": "c h cc cpp cxx hh hpp hxx cu m mm swift",
    "dotnet": "cs fs vb razor cshtml",
    "rust": "rs",
    "ruby": "rb rake erb",
    "php": "php",
    "shell": "sh bash zsh ps1 psm1 bat cmd",
    "elixir": "ex exs",
    "dart": "dart",
    "lua": "lua",
    "perl": "pl pm",
    "sql": "sql",
    "solidity": "sol",
    "zig": "zig",
    "schema": "proto graphql thrift",
}
_FAMILY_BY_EXTENSION = {extension: name for name, listed in _FAMILIES.items() for extension in listed.split()}
_TEST = re.compile(r"(?:^|/)(?:tests?|__tests__|spec|testdata)/|(?:^|/)test_|[._](?:test|spec)\.|[a-z]Tests?\.")


def extension(path: str) -> str:
    _, dot, suffix = path.rpartition("/")[2].rpartition(".")
    return suffix.lower() if dot else ""


def family(path: str) -> str:
    """Returns the name of a source file's family of languages, or nothing for any other file."""
    return _FAMILY_BY_EXTENSION.get(extension(path), "")


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))
