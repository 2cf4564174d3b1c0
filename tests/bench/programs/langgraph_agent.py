"""LangGraph's prebuilt agent, with its PostgreSQL saver and a tool in its own process."""

import time
import uuid

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres import PostgresSaver
from stdio_rpc import answer


class Agent:
    async def prepare(self, database_url, model_url, instructions, notes):
        def read_note(number: int) -> str:
            """Reads a note."""
            return notes[number]

        self.connection = PostgresSaver.from_conn_string(database_url)
        saver = self.connection.__enter__()
        saver.setup()
        model = ChatOpenAI(model="instant", base_url=model_url, api_key="made-up")
        self.agent = create_agent(model, [read_note], system_prompt=instructions, checkpointer=saver)

    async def run(self, prompt, **options):
        """The seconds that it took, and the texts that the saver then holds."""
        thread = {"configurable": {"thread_id": uuid.uuid4().hex}}
        began = time.perf_counter()
        self.agent.invoke({"messages": [{"role": "user", "content": prompt}]}, thread, **options)
        seconds = time.perf_counter() - began
        return seconds, [message.content for message in self.agent.get_state(thread).values["messages"]]


async def start():
    return Agent()


answer(start)
