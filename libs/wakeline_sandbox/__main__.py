"""Entry point of `python -m wakeline_sandbox`: reads the settings, binds the port and starts the server."""

import os
import socket
import sqlite3
import sys
from contextlib import closing

from pydantic import ValidationError

from wakeline_sandbox.app import create_app, serve
from wakeline_sandbox.github.store import Store
from wakeline_sandbox.github.urls import Site
from wakeline_sandbox.settings import Settings
from wakeline_sandbox.traffic.faults import Faults


def main() -> None:
    try:
        settings = Settings()
    except ValidationError as invalid:
        error = invalid.errors()[0]
        sys.exit(f"WAKELINE_SANDBOX_{str(error['loc'][0]).upper()}: {error['msg']}")
    # The directory holds the App's key, and copies of people's source code.
    os.umask(0o077)
    host, port = settings.host_and_port
    ipv6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ipv6 else socket.AF_INET)
    except OSError as error:
        sys.exit(f"The sandbox cannot listen on {settings.address}: {error.strerror}")
    with listener:
        try:
            store = Store(settings.directory)
        except (OSError, sqlite3.Error) as error:
            sys.exit(f"The sandbox cannot use {settings.directory}: {error}")
        with closing(store):
            site = Site(f"http://{f'[{host}]' if ipv6 else host}:{listener.getsockname()[1]}", store.app.token_secret)
            faults = Faults()
            app = create_app(settings, store, site, faults)
            serve(app, listener, announcement=f"The sandbox is at {site.url}", before_stop=faults.clear)


if __name__ == "__main__":
    main()
