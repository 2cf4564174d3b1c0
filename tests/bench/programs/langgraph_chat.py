"""The least that LangGraph needs to keep a conversation: a graph of messages with one node, and a saver."""

import statistics
import time
from contextlib import ExitStack
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from stdio_rpc import answer

import wakeline
from wakeline.adapters.langgraph import WakelineSaver


def add_batches(messages, batches):
    return add_messages(messages, [message for batch in batches for message in batch])


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(add_batches)]


class Chat(ExitStack):
    def __init__(self, store, address):
        super().__init__()
        self.client = wakeline.Client(home=address) if store == "wakeline" else None
        if self.client:
            self.saver = WakelineSaver(self.client)
        else:
            self.saver = self.enter_context(PostgresSaver.from_conn_string(address))
            self.saver.setup()

    async def configure(self, thread_id="conversation", durability=None, delta=False):
        self.thread = {"configurable": {"thread_id": thread_id}}
        graph = StateGraph(DeltaState if delta else MessagesState)
        graph.add_node("assistant", lambda state: {"messages": [AIMessage(self.reply)]}).add_edge(START, "assistant")
        self.graph, self.durability = graph.compile(checkpointer=self.saver), durability

    async def play(self, turns, cold=False):
        """Returns the median milliseconds of a turn."""
        times = []
        for prompt, self.reply in turns:
            if cold and self.client:
                # A copy of the client has its connection but not its cache.
                self.graph.checkpointer = WakelineSaver(self.client._copy())
            started = time.perf_counter()
            self.graph.invoke({"messages": [HumanMessage(prompt)]}, self.thread, durability=self.durability)
            times.append(time.perf_counter() - started)
        return 1000 * statistics.median(times)

    async def texts(self):
        return [message.content for message in self.graph.get_state(self.thread).values["messages"]]


async def start(store, address):
    return Chat(store, address)


answer(start)
