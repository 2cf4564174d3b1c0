"""Runs `phoenix serve` without its gRPC server, which listens on every interface whatever `PHOENIX_HOST` says."""

from phoenix.server import app
from phoenix.server.main import main

grpc_server = app.GrpcServer
app.GrpcServer = lambda *arguments, **options: grpc_server(*arguments, **options | {"disabled": True})
main()
