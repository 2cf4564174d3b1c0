"""Measures the bytes that LangGraph's PostgreSQL saver stores for a conversation, with its defaults."""

from tests.bench.platform_and_peers import stored_bytes


def langgraph_bytes(stage, turns: list[tuple[str, str]]) -> int:
    """Returns the bytes stored for a conversation. A turn is the user's text and the assistant's."""
    url = stage.database()
    chat = stage.program("langgraph_chat", url, peer="langgraph")
    chat("play", turns=turns)
    assert chat("texts") == [text for turn in turns for text in turn], "LangGraph did not keep the conversation."
    return stored_bytes(url, "public")
