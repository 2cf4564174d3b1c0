"""The least that LangGraph needs to keep a conversation: a graph of messages with one node, and its saver."""

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, MessagesState, StateGraph
from stdio_rpc import answer

THREAD = {"configurable": {"thread_id": "conversation"}}


class Chat:
    def __init__(self, url):
        self.url = url

    async def play(self, turns):
        replies = (reply for _, reply in turns)
        graph = StateGraph(MessagesState)
        graph.add_node("assistant", lambda state: {"messages": [AIMessage(next(replies))]})
        graph.add_edge(START, "assistant")
        with PostgresSaver.from_conn_string(self.url) as saver:
            saver.setup()
            chat = graph.compile(checkpointer=saver)
            for prompt, _ in turns:
                chat.invoke({"messages": [HumanMessage(prompt)]}, THREAD)

    async def texts(self):
        with PostgresSaver.from_conn_string(self.url) as saver:
            return [message.content for message in saver.get(THREAD)["channel_values"]["messages"]]


async def start(url):
    return Chat(url)


answer(start)
