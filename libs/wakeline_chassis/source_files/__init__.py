"""Reads, searches and shows the files of a repository, for the tools of both the runtime and the publisher."""
