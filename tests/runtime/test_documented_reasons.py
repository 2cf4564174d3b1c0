"""docs/runtime.md lists the reasons for which a turn ends early."""

import re
from pathlib import Path

import wakeline_runtime

PAGE = Path(__file__).parents[2] / "docs" / "runtime.md"


def test_every_reason_that_is_spelled_out_in_the_source_is_listed():
    source = "".join(path.read_text() for path in Path(wakeline_runtime.__file__).parent.rglob("*.py"))
    reasons = set(re.findall(r'(?:TurnFailed|ExecutionError|_reached)\(\s*"([A-Z_]+)"', source))
    reasons |= set(re.findall(r'\breason="([A-Z_]+)",', source))
    listed = PAGE.read_text().partition("### Why a turn ends early")[2].partition("\n## ")[0]

    assert "OWNER_ERASED" in reasons
    assert reasons - set(re.findall(r"`([A-Z_]+)`", listed)) == set()
