"""Extracts the code examples from docs/trajectories.md."""

import re
from pathlib import Path

_GUIDE = Path(__file__).parents[2] / "docs" / "trajectories.md"


def examples(language):
    return re.findall(rf"^```{language}\n(.*?)^```", _GUIDE.read_text(), re.DOTALL | re.MULTILINE)
