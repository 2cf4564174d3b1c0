"""Lists git trees on GitHub. Unlike the contents API, a tree gives each file's mode and has no limit of 1,000."""

import asyncio
import sys

from wakeline._ids_and_utf8 import encodable
from wakeline_github_publisher.entities.git_tree import FOLDER, Entry, Tree
from wakeline_github_publisher.github.repository_client import Repository
from wakeline_github_publisher.github.transport import Response


async def files(repository: Repository, commit: str) -> Tree:
    """Returns a commit's files at any depth. GitHub truncates the list at 100,000 entries or 7 MB."""
    response = await repository.request("GET", f"/git/trees/{commit}", query={"recursive": 1})
    tree = await asyncio.to_thread(_parse, response)
    return Tree({path: entry for path, entry in tree.entries.items() if entry.mode != FOLDER}, tree.truncated)


async def folder(repository: Repository, object_id: str) -> Tree:
    """Returns one folder's files and folders by name. A commit's id stands for its root folder."""
    return await asyncio.to_thread(_parse, await repository.request("GET", f"/git/trees/{object_id}"))


def _parse(response: Response) -> Tree:
    found = response.json()
    entries = {encodable(entry["path"]): Entry(sys.intern(entry["mode"]), entry["sha"]) for entry in found["tree"]}
    return Tree(entries, found["truncated"])
