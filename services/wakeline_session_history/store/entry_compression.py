"""Compresses the stored bodies of entries that are too short for PostgreSQL to compress well.

One entry has too little text to compress by itself, so Zstandard is given a dictionary of common prose, code and entry
fields. It was trained on entries made of this project's own files, and holds no user's text. Stored entries cannot be
read without it, so it must never change.
"""

from importlib import resources

import zstandard

# PostgreSQL compresses a longer body nearly as well, outside the service's process.
_COMPRESSED_SIZES = range(256, 8192)
_LEVEL = 5

_dictionary = zstandard.ZstdCompressionDict(
    resources.files(__package__).joinpath("entry_compression.zdict").read_bytes()
)
# Neither may be used by two threads at once.
_compressor = zstandard.ZstdCompressor(level=_LEVEL, dict_data=_dictionary, write_dict_id=False)
_decompressor = zstandard.ZstdDecompressor(dict_data=_dictionary)


def compressed(encoded: bytes) -> bytes:
    """Returns the body to store for an encoded entry. As in PostgreSQL, compression must save a quarter."""
    if len(encoded) in _COMPRESSED_SIZES and len(body := _compressor.compress(encoded)) * 4 <= len(encoded) * 3:
        return body
    return encoded


def decompressed(body: bytes) -> bytes:
    # An encoded entry begins with its id's tag, and so never looks like a frame.
    return _decompressor.decompress(body) if body.startswith(zstandard.FRAME_HEADER) else body
