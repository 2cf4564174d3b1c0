"""Turns a changed file's patch into hunks of numbered lines."""

import re

from wakeline.publisher.v1 import review_context_pb2 as pb
from wakeline.publisher.v1.pull_request_pb2 import ChangedFile

_HEADER = re.compile(r"@@ -(\d{1,9})(?:,\d+)? \+(\d{1,9})(?:,\d+)? @@ ?(.*)", re.ASCII)
_MAX_PATCH_CHARACTERS = 2**18


def review_file(file: ChangedFile) -> pb.ReviewFile:
    shown = pb.ReviewFile(
        path=file.path,
        previous_path=file.previous_path,
        status=file.status,
        additions=file.additions,
        deletions=file.deletions,
    )
    if len(file.patch) > _MAX_PATCH_CHARACTERS or (file.patch_missing and file.additions + file.deletions):
        shown.omission = pb.OMISSION_TOO_LARGE
        return shown
    base = head = 0
    for line in file.patch.split("\n"):
        in_base, in_head = line.startswith((" ", "-")), line.startswith((" ", "+"))
        if header := _HEADER.match(line):
            base, head = int(header[1]), int(header[2])
            shown.hunks.add(heading=header[3])
        elif in_base or in_head:
            shown.hunks[-1].lines.add(
                base_line=base * in_base, head_line=head * in_head, text=line[1:].removesuffix("\r")
            )
            base, head = base + in_base, head + in_head
    return shown
