"""What a model is told of each tool, by the RPC behind it."""

DESCRIPTIONS = {
    "ReadPullRequest": (
        "Read the pull request under review. Section `metadata` gives its title, its description and the review"
        " policy. Section `files` gives the changed files with their patches: pass `next_page_token` back as"
        " `page_token` until there is none. Every result has `head_sha`, the commit under review."
    ),
    "ReadFile": (
        "Read a file of the repository, changed or not, to see a patch in its context. A long file comes in pages:"
        " pass `next_line` back as `start_line`."
    ),
    "BeginReview": "Show the review as in progress on the pull request. Call it once, before the close reading.",
    "SubmitReview": (
        "Submit the review, which is then published and cannot be changed. If the call is refused, the error says"
        " what to mend: mend it and call again. A receipt whose status is `pending` needs nothing more from you."
    ),
}

FIELD_NOTES = {
    "ReadFileRequest.side": "`head` (the default) is after the change, and `base` before it.",
    "Assessment.score": "From 0 (must not be merged) to 5 (nothing to change).",
    "Assessment.complete": "True only if every changed file is in `coverage.reviewed_paths`.",
    "Assessment.summary": "Markdown. What the author most needs to know.",
    "Assessment.rationale": "Why this score.",
    "Coverage.reviewed_paths": "The changed files that you reviewed.",
    "Coverage.omitted_paths": "The changed files that you did not.",
    "Coverage.limitations": "What you could not judge.",
    "Finding.key": "A short unique name for the problem, without its line number, such as `login-sql-injection`.",
    "Finding.line": "Required. A line number of the file on that side, which a hunk of its patch shows.",
    "Finding.start_line": "For a range, its first line, in the same hunk. `line` is its last.",
    "Finding.side": "`head` (the default), or `base` for a removed line.",
    "Finding.body": "Markdown. What goes wrong, and when.",
    "Finding.suggestion": "The exact text to replace the line or the range with, without a code fence.",
}
