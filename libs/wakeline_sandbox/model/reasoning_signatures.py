"""What lets a model that keeps no state know its own reasoning when it comes back. None of it is secret."""

import hashlib
import re

_FOLLOWER = re.compile(r"(?:msg|fc)_(?P<answer>[0-9a-f]{24})_[0-9]+")


def signature(prefix: str, thinking: str) -> str:
    """`prefix` is a digest of the model's name, the tools and everything else before the thinking."""
    return _digest(prefix, thinking)


def encrypted_content(model: str, item_id: str) -> str:
    """It holds the id of its item, because a client may send the item back without one."""
    return f"{item_id}.{_digest(model, item_id)}"


class Verifier:
    """A test of transcripts that another model wrote can teach a subclass that model's seals."""

    def accepts_signature(self, given: str, prefix: str, thinking: str) -> bool:
        return given == signature(prefix, thinking)

    def accepts_encrypted_content(self, given: str, model: str, item_id: str | None) -> bool:
        return given == encrypted_content(model, item_id or given.partition(".")[0])

    def reasoning_of(self, item_id: str) -> str | None:
        """The id of the reasoning that an item was made with. Only such an item has a number after its id."""
        follower = _FOLLOWER.fullmatch(item_id)
        return f"rs_{follower['answer']}" if follower else None


def _digest(bound_to: str, content: str) -> str:
    return hashlib.sha256(f"{bound_to}\n{content}".encode(errors="surrogatepass")).hexdigest()
