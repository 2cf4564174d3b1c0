"""The conversation that the benchmarks of storage and of the adapters play."""

import itertools
import random
import string
import sysconfig
from pathlib import Path
from pydoc_data.topics import topics

from tests.bench.measurements import Figure


def conversation(turns, seed=1):
    """Returns the user's text and the assistant's for each turn: random letters, which PostgreSQL cannot compress."""
    letters = random.Random(seed)
    return [["".join(letters.choices(string.ascii_letters, k=1000)) for _ in range(2)] for _ in range(turns)]


def real_conversation(turns):
    """Returns turns of 1,000 characters of Python's manual, and as many of its standard library's source code.

    The dictionary that entries are compressed with was trained on neither. The manual's topics are short and repeat,
    which gains nothing, because each entry is compressed alone.
    """
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    texts = "".join(topics.values()), "".join(path.read_text(errors="replace") for path in sources)
    pieces = [itertools.cycle([text[at : at + 1000] for at in range(0, len(text) - 1000, 1000)]) for text in texts]
    return [list(turn) for turn in itertools.islice(zip(*pieces, strict=False), turns)]


def text_size(turns):
    return megabytes("the text", sum(len(text.encode()) for turn in turns for text in turn))


def megabytes(of, size):
    return Figure(of, "MB", [size / 1e6])
