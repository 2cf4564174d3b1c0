"""Lets the benchmark call a program's methods over standard input and output.

It needs only the standard library, because it also runs in the peers' environments.
"""

import asyncio
import json
import sys


def answer(start, run=asyncio.run):
    """`start` takes the command line and gives an object. Each line of input calls one of its async methods."""

    async def serve():
        worker = await start(*sys.argv[1:])
        while line := await asyncio.to_thread(sys.stdin.readline):
            work, arguments = json.loads(line)
            sys.stdout.write(f"{json.dumps(await getattr(worker, work)(**arguments))}\n")
            sys.stdout.flush()

    run(serve())
