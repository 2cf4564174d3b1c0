"""Runs `phoenix serve` without its gRPC endpoint, which listens on every interface whatever `PHOENIX_HOST` says."""

from phoenix.server import app
from phoenix.server.main import main

door = app.GrpcServer
app.GrpcServer = lambda *arguments, **options: door(*arguments, **options | {"disabled": True})
main()
