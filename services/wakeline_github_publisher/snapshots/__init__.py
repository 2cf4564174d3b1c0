"""Keeps the text files of commits under review on local disk, to search, list and read them without GitHub."""
