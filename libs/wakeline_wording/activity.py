"""Words the entries of the publisher's activity log, whose actions and reasons are stored as codes."""

from wakeline.publisher.v1.audit_pb2 import Activity

# The detail of these actions may end with a code.
_WITH_CODE = ("run_ended", "tool_refused", "task_failed", "task_cancelled", "delivery_ignored", "publication_")


def action(entry: Activity) -> str:
    return entry.action.replace("_", " ")


def detail(entry: Activity) -> str:
    if not entry.action.startswith(_WITH_CODE):
        return entry.detail
    ids, _, code = entry.detail.rpartition(" ")
    words = code.removeprefix("TERMINATION_").lower().replace("_", " ")
    return f"{words}: {ids}" if ids else words
