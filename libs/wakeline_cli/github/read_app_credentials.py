"""Reads a GitHub App's key and webhook secret. Neither is passed as a flag, which `ps` and shell history expose."""

import getpass
import os
import sys
from pathlib import Path

from wakeline.publisher.v1.connection_pb2 import AppCredentials
from wakeline_cli.errors import BadInput
from wakeline_cli.text_files import BadFile, read_text

# Not a WAKELINE_ name: a local platform passes those on to its services, the agents' runtime among them.
_VARIABLE = "GITHUB_WEBHOOK_SECRET"


def read_credentials(key_file: Path, secret_file: Path | None) -> AppCredentials:
    key = read_text(key_file)
    if "PRIVATE KEY-----" not in key:
        raise BadFile(key_file, "Expected the App's private key, the .pem file that GitHub generates.")
    secret = _webhook_secret(secret_file)
    if not secret or not secret.isprintable():
        raise BadInput("The webhook secret must be one line of text, and not empty.")
    return AppCredentials(private_key=key, webhook_secret=secret)


def _webhook_secret(secret_file: Path | None) -> str:
    if secret_file is not None:
        return read_text(secret_file).rstrip("\n")
    if _VARIABLE in os.environ:
        return os.environ[_VARIABLE]
    if not sys.stdin.isatty():
        raise BadInput(f"Give the webhook secret with --webhook-secret-file or {_VARIABLE}.")
    try:
        return getpass.getpass("Webhook secret: ")
    except EOFError:
        return ""
