"""Signs the stand-in model's reasoning, so that it can verify reasoning that clients send back. No secret is used."""

import hashlib
import re

_FOLLOWER = re.compile(r"(?:msg|fc)_(?P<answer>[0-9a-f]{24})_[0-9]+")


def signature(prefix: str, thinking: str) -> str:
    """Returns a thinking block's signature. `prefix` is a hash of the model name, tools and all earlier content."""
    return _digest(prefix, thinking)


def encrypted_content(model: str, item_id: str) -> str:
    """Returns a reasoning item's `encrypted_content`. It embeds the item id, which clients may omit when resending."""
    return f"{item_id}.{_digest(model, item_id)}"


class Verifier:
    """Verifies reasoning that a client sends back. Tests subclass it to accept other models' signatures."""

    def accepts_signature(self, given: str, prefix: str, thinking: str) -> bool:
        return given == signature(prefix, thinking)

    def accepts_encrypted_content(self, given: str, model: str, item_id: str | None) -> bool:
        return given == encrypted_content(model, item_id or given.partition(".")[0])

    def reasoning_of(self, item_id: str) -> str | None:
        """Returns the id of the reasoning item that a Responses output item was generated with, or None."""
        follower = _FOLLOWER.fullmatch(item_id)
        return f"rs_{follower['answer']}" if follower else None


def _digest(bound_to: str, content: str) -> str:
    return hashlib.sha256(f"{bound_to}\n{content}".encode(errors="surrogatepass")).hexdigest()
