"""How a search result is shown: where it is in the console, and which parts of its snippet stand out."""

from collections.abc import Iterator

from wakeline.search.v1.service_pb2 import SearchResult
from wakeline_wording import console_paths

STILL_INDEXING = "Some text is still being indexed, so results may be missing."


def console_path(result: SearchResult) -> str:
    if result.step_id:
        return console_paths.to("runs", result.run_id, "steps", result.step_id)
    at = result.checkpoint_id if result.rewound else ""
    return console_paths.to("sessions", result.session_id, entry=result.entry_id, at=at)


def snippet_pieces(result: SearchResult) -> Iterator[tuple[str, bool]]:
    """Yields the snippet in pieces, each with whether it is a match."""
    done = 0
    for highlight in result.highlights:
        yield result.snippet[done : highlight.start], False
        yield result.snippet[highlight.start : highlight.end], True
        done = highlight.end
    yield result.snippet[done:], False
