"""Media as the URLs that providers and frameworks pass around."""

import base64
import binascii
import re

from wakeline.history.v1.entry_pb2 import Media

_DATA_URL = re.compile(r"data:([A-Za-z0-9.+-]{1,63}/[A-Za-z0-9.+-]{1,63});base64,")
_WEB_URL = re.compile(r"https?://[!-~]{1,16000}")


def as_url(media: Media) -> str:
    return media.url or f"data:{media.media_type};base64,{base64.b64encode(media.data).decode()}"


def from_url(url: str) -> Media | None:
    """None for what is neither a web address nor a well-formed base64 `data:` URL."""
    if header := _DATA_URL.match(url):
        try:
            return Media(media_type=header[1], data=base64.b64decode(url[header.end() :], validate=True))
        except (binascii.Error, ValueError):
            return None
    return Media(url=url) if _WEB_URL.fullmatch(url) else None
