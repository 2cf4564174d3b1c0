"""The descriptions that a model gets of each MCP tool and its arguments, and the RPC behind each tool."""

from typing import NamedTuple

from wakeline_github_publisher.entities.task import Tool


class Description(NamedTuple):
    method: str
    text: str


DESCRIPTIONS: dict[str, Description] = {
    Tool.READ_PULL_REQUEST: Description(
        "ReadPullRequest",
        "Read the pull request under review. Section `metadata` gives its title and description, the review policy"
        " your previous assessment and rejected findings."
        " `files` gives the changed files with their patches, `changes` those since"
        " your previous assessment, and `comments` and `reviews` the conversation. Pass `next_page_token` back as"
        " `page_token` until there is none. Every result has `head_sha`, the commit under review.",
    ),
    Tool.READ_FILE: Description("ReadFile", "Read a file of the repository. Give a range of lines where you can."),
    Tool.SEARCH_REPOSITORY: Description(
        "SearchRepository", "Find the lines that match an RE2 pattern, in the repository or under `path`."
    ),
    Tool.LIST_FOLDER: Description("ListFolder", "List a folder, or with `glob` find files by name at any depth."),
    Tool.BEGIN_REVIEW: Description(
        "BeginReview", "Show the review as in progress on the pull request. Call it once, before the close reading."
    ),
    Tool.SUBMIT_REVIEW: Description(
        "SubmitReview",
        "Submit the review, which is then published and cannot be changed. If the call is refused, the error says"
        " what to fix: fix it and call again. A receipt whose status is `pending` needs nothing more from you.",
    ),
    Tool.COMMENT: Description(
        "Comment",
        "Post a comment. Use it to answer a question, with phase `final`. Findings belong in submit_review instead.",
    ),
    Tool.UPDATE_COMMENT: Description("UpdateComment", "Replace the text of a comment that you posted in this run."),
    Tool.FORMAL_REVIEW: Description(
        "SubmitFormalReview", "Approve the pull request or request changes, after submitting a complete review."
    ),
}

_NEW_KEY = "A name for this call that you have not used before. Repeating a call with its key does nothing twice."

# A field with None is not offered to a model, because the publisher or an agent's own code sets it.
FIELD_NOTES: dict[str, str | None] = {
    "CommentRequest.key": _NEW_KEY,
    "CommentRequest.phase": "With a phase, each call edits one and the same comment. Without, it posts a new one.",
    "CommentRequest.thread_id": "A review thread to reply in. Leave it out to answer where you were asked.",
    "UpdateCommentRequest.key": _NEW_KEY,
    "UpdateCommentRequest.comment_key": "The key that the comment was posted with.",
    "SubmitFormalReviewRequest.key": _NEW_KEY,
    "ReadFileRequest.side": "`base` is before the change.",
    "SubmitReviewRequest.infer_complete": None,
    "SubmitReviewRequest.validate_only": None,
    "Assessment.score": "From 0 (must not be merged) to 5 (nothing to change). At most 4 with an `error` finding.",
    "Assessment.complete": "Defaults to whether every changed file is in `coverage.reviewed_paths`.",
    "Assessment.summary": "Markdown. What the change does, then what the author most needs to know.",
    "Assessment.rationale": "Why this score.",
    "Coverage.reviewed_paths": "The changed files that you reviewed.",
    "Coverage.omitted_paths": "The changed files that you did not.",
    "Coverage.limitations": "What you could not judge.",
    "Coverage.skipped_files": None,
    "Finding.key": "A unique name for the problem, such as `login-sql-injection`. Keep the key that it had before.",
    "Finding.path": "Any file, changed or not.",
    "Finding.line": "A line number of the file on that side.",
    "Finding.start_line": "For a range, its first line. `line` is its last.",
    "Finding.side": "`head` (the default), or `base` for a removed line.",
    "Finding.body": "Markdown. What goes wrong, and when.",
    "Finding.suggestion": "The exact text to replace all of the lines with, indented, without a code fence.",
    "Finding.quote": "The whole lines that the finding is about, copied exactly, without line numbers.",
    "Finding.delete_lines": "True to suggest deleting the lines.",
    "Finding.origin": None,
    "Finding.outside_diff": None,
    "Finding.permalink": None,
}
