"""An approval: an operator's decision on one tool call that the policy does not allow without one."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from google.protobuf import json_format
from google.protobuf.message import Message

from wakeline._ids_and_utf8 import cut
from wakeline.publisher.v1 import audit_pb2
from wakeline_chassis.protobuf_conversion import digest
from wakeline_github_publisher.entities.task import Task, Tool

_MAX_SHOWN_BYTES = 128 * 1024


@dataclass(frozen=True, slots=True)
class Approval:
    approval_id: str
    task_id: str
    run_id: str
    tool: str
    arguments: str
    publication_id: str
    create_time: datetime
    status: audit_pb2.ApprovalStatus.ValueType = audit_pb2.APPROVAL_STATUS_PENDING
    decided_by: str = ""

    @classmethod
    def of(cls, task: Task, tool: Tool, request: Message, now: datetime, publication_id: str = "") -> Self:
        shown = json_format.MessageToJson(request, preserving_proto_field_name=True, ensure_ascii=False)
        arguments = cut(shown, _MAX_SHOWN_BYTES)
        return cls(approval_id(task, tool, request), task.task_id, task.run_id, tool, arguments, publication_id, now)


def approval_id(task: Task, tool: Tool, request: Message) -> str:
    """Derives an approval's id from the run, the tool and the arguments, so that it never covers a different call."""
    return hashlib.sha256(f"{task.run_id or task.task_id}\0{tool}\0".encode() + digest(request)).hexdigest()[:32]
