"""The conversation that the benchmarks of storage and of the adapters play."""

import random
import string

from tests.bench.measurements import Figure


def conversation(turns, seed=1):
    """Returns the user's text and the assistant's for each turn: random letters, which PostgreSQL cannot compress."""
    letters = random.Random(seed)
    return [["".join(letters.choices(string.ascii_letters, k=1000)) for _ in range(2)] for _ in range(turns)]


def text_size(turns):
    return megabytes("the text", sum(len(text) for turn in turns for text in turn))


def megabytes(of, size):
    return Figure(of, "MB", [size / 1e6])
