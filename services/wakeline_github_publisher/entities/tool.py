"""The tools, by the names that policy and MCP know them by."""

import enum


class Tool(enum.StrEnum):
    READ_PULL_REQUEST = "read_pull_request"
    READ_FILE = "read_file"
    READ_ARCHIVE = "read_archive"
    BEGIN_REVIEW = "begin_review"
    SUBMIT_REVIEW = "submit_review"
    COMMENT = "comment"
    UPDATE_COMMENT = "update_comment"
    FORMAL_REVIEW = "formal_review"


READS = frozenset({Tool.READ_PULL_REQUEST, Tool.READ_FILE, Tool.READ_ARCHIVE})
FOR_LOW_TRUST = READS | {Tool.SUBMIT_REVIEW}
FOR_ISSUES = frozenset({Tool.COMMENT, Tool.UPDATE_COMMENT})
