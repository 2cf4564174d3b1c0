"""The least that a Python gRPC service can do for an append: one durable INSERT, with no check of any kind."""

import asyncpg
import grpc
import uvloop
from stdio_rpc import answer


class Service:
    async def start(self, url):
        self._database = await asyncpg.connect(url)
        await self._database.execute("CREATE TABLE entries (position bigserial PRIMARY KEY, body bytea)")
        methods = {"Append": grpc.unary_unary_rpc_method_handler(self._append)}
        self._server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("floor", methods)])
        self._port = self._server.add_insecure_port("127.0.0.1:0")
        await self._server.start()
        return self

    async def address(self):
        return f"127.0.0.1:{self._port}"

    async def _append(self, body, _):
        await self._database.execute("INSERT INTO entries (body) VALUES ($1)", body)
        return b""


if __name__ == "__main__":
    answer(Service().start, uvloop.run)
