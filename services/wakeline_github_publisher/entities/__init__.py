"""The data types that the publisher's features share. Nothing here does I/O."""
