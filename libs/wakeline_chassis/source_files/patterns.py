"""Compiles a model's patterns with RE2, which rules out catastrophic backtracking."""

import os
from typing import Any

import re2


class InvalidPattern(ValueError):
    """A regular expression or a glob cannot be used. The message is written to follow the argument's name."""


def compile_re2(
    pattern: str, *, literal: bool = False, ignore_case: bool = False, one_line: bool = False, max_bytes: int = 2**20
) -> Any:
    """Compiles a pattern for matching bytes. With `one_line`, no match includes a line feed."""
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.never_nl = one_line
    options.literal = literal
    options.case_sensitive = not ignore_case
    options.max_mem = max_bytes
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        raise InvalidPattern(os.fsdecode(error.args[0])) from None
