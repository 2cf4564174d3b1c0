"""Reviews each commit of a cases file, and reports the faults found: `python -m tools.review_eval CASES`."""

import argparse
from pathlib import Path

import platformdirs

from tools.review_eval import report
from tools.review_eval.cases import Case, read_cases
from tools.review_eval.repositories import Commit, find_commit
from tools.review_eval.reviewing import review_commit
from wakeline_cli import terminal
from wakeline_cli.errors import ExitCode
from wakeline_cli.main import run_program
from wakeline_cli.review.sandbox_review import sandbox_clients


def evaluate(cases_file: Path, clones: Path, model: str | None, *, as_json: bool) -> ExitCode:
    commits: dict[Commit, list[Case]] = {}
    for case in read_cases(cases_file):
        commits.setdefault(find_commit(case, cases_file.parent, clones), []).append(case)
    with sandbox_clients(model) as (client, sandbox):
        reviews = []
        for number, (commit, cases) in enumerate(commits.items(), 1):
            terminal.progress(f"Reviewing commit {number} of {len(commits)}")
            reviews.append(review_commit(client, sandbox, commit, cases))
    (report.print_json if as_json else report.print_report)(reviews)
    return ExitCode.FAILED if any(review.error for review in reviews) else ExitCode.OK


def main() -> ExitCode:
    parser = argparse.ArgumentParser(prog="make review-eval", description=__doc__)
    parser.add_argument("cases", type=Path, help="The cases file. docs/review-eval.md gives its format.")
    parser.add_argument("--model", help="As for `wakeline review`.")
    parser.add_argument(
        "--repositories",
        type=Path,
        default=platformdirs.user_cache_path("wakeline") / "review-eval",
        help="The folder that holds, or is to hold, a clone of each OWNER/NAME.",
    )
    parser.add_argument("--json", action="store_true", help="Print one JSON document.")
    arguments = parser.parse_args()
    return evaluate(arguments.cases, arguments.repositories, arguments.model, as_json=arguments.json)


run_program(main)
