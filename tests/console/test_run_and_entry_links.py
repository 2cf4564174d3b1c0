"""The console links an entry to the run that wrote it, and the run to its entries."""

import html
import re

from tests.console.browser import behind_a_proxy
from tests.support.entry_builders import History, assistant, user
from wakeline.trajectory.v1.service_pb2 import RecordRunsRequest


def test_a_run_and_its_entries_link_to_each_other_even_after_a_rewind(tenant):
    history = History(tenant.member())
    history.create("chat")
    history.append(user("Earlier"), user("Asked", run_id="turn"), assistant("Answered", run_id="turn"), to="chat")
    history.client.trajectory.RecordRuns(RecordRunsRequest(runs=[{"run_id": "turn"}]))
    with behind_a_proxy(tenant) as console:
        assert console.get("/sessions/chat").text.count('href="/runs/turn"') == 2
        history.append(assistant("Instead"), to="chat", branch_from_position=1)
        (link,) = re.findall(r'href="(/sessions/chat[^"]*)"', console.get("/runs/turn").text)
        page = console.get(html.unescape(link)).text
    assert re.findall(r'marked" id="(entry-\d+)"', page) == ["entry-2", "entry-3"]
    assert ("Answered" in page, "Instead" in page) == (True, False)
