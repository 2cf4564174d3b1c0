"""Prints search results: where each is, its snippet, and its link."""

from collections.abc import Sequence
from typing import Any

from wakeline.search.v1.service_pb2 import SearchResult
from wakeline_cli import terminal
from wakeline_cli.views import output
from wakeline_cli.views.table import one_line
from wakeline_wording import figures
from wakeline_wording.search_results import console_path, snippet_pieces


def show(results: Sequence[SearchResult], console_url: str, *, as_json: bool) -> None:
    if as_json:
        output.print_json({"results": [_document(result, console_url) for result in results]})
    elif not results:
        terminal.progress("Nothing matches. Search finds whole words, and a text must have all of them.")
    else:
        for number, result in enumerate(results):
            _print(result, console_url, gap="\n" * bool(number))


def _document(result: SearchResult, console_url: str) -> dict[str, Any]:
    """Leaves out the empty fields, so that a result has only the ids that lead to it."""
    fields = {name: value for name, value in output.to_dict(result).items() if value not in ("", False)}
    if result.step_id:
        del fields["position"]
    return fields | {"url": console_url + console_path(result)}


def _print(result: SearchResult, console_url: str, gap: str) -> None:
    if result.step_id:
        place, what = f"run {result.run_id}", result.description
    else:
        place = f"session {result.session_id}"
        what = f"{result.description} at {result.position}" + " (rewound)" * result.rewound
    facts = (figures.timestamp(result.time), result.owner, result.agent_id, what)
    terminal.stdout.print(gap, (one_line(place), "bold"), "  ", one_line(" · ".join(filter(None, facts))))
    terminal.stdout.print("  ", *((text, "bold yellow" * is_match) for text, is_match in snippet_pieces(result)))
    output.line(console_url + console_path(result), style="dim")
