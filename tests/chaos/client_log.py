"""Logs the responses that a client received, as one JSON object on each line."""

import json
import time

from google.protobuf.json_format import MessageToDict


class ClientLog:
    def __init__(self, path, **about):
        path.parent.mkdir(exist_ok=True)
        self._path, self._about = path, about

    def note(self, what, **facts):
        with self._path.open("a") as file:
            file.write(json.dumps({"what": what, "time": time.time(), **self._about, **facts}) + "\n")


def plain(message):
    return MessageToDict(message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True)
