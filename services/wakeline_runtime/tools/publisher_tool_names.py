"""The names of the publisher's tools that the runtime treats specially."""

READ_PULL_REQUEST = "read_pull_request"
BEGIN_REVIEW = "begin_review"
SUBMIT_REVIEW = "submit_review"
COMMENT = "comment"
FORMAL_REVIEW = "formal_review"
# The runtime itself answers this one, with which a second pass ends.
SUBMIT_VERDICTS = "submit_verdicts"
READS = (READ_PULL_REQUEST, "read_file", "search_repository", "list_folder")
WRITES = (BEGIN_REVIEW, SUBMIT_REVIEW, COMMENT, "update_comment", FORMAL_REVIEW)
