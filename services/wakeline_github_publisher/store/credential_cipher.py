"""Encrypts an App's credentials at rest."""

from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from wakeline.publisher.v1.connection_pb2 import AppCredentials
from wakeline_chassis.errors import StartupError, Unavailable


class CredentialsUnreadable(Unavailable):
    """Unavailable, not permanent: the work waits for the operator to put the key back."""

    reason = "CREDENTIALS_UNREADABLE"
    message = "No key in WAKELINE_ENCRYPTION_KEYS_FILE opens the connection's credentials."


class Vault:
    def __init__(self, keys_file: Path) -> None:
        try:
            lines = keys_file.read_bytes().decode("utf-8-sig", errors="replace").splitlines()
        except OSError as error:
            raise StartupError(f"Cannot read {keys_file}: {error.strerror}.") from None
        keys = []
        for number, line in enumerate(map(str.strip, lines), 1):
            try:
                keys += [Fernet(line)] if line and not line.startswith("#") else []
            except ValueError:
                raise StartupError(f"{keys_file}, line {number}: expected 32 bytes in URL-safe base64.") from None
        if not keys:
            raise StartupError(f"{keys_file} holds no key.")
        self._keys = MultiFernet(keys)

    def seal(self, credentials: AppCredentials) -> bytes:
        return self._keys.encrypt(credentials.SerializeToString())

    def open(self, sealed: bytes) -> AppCredentials:
        try:
            return AppCredentials.FromString(self._keys.decrypt(sealed))
        except InvalidToken:
            raise CredentialsUnreadable from None

    def holds(self, sealed: bytes, credentials: AppCredentials) -> bool:
        """False if the key is lost, so that the credentials can then be replaced."""
        try:
            return self.open(sealed) == credentials
        except CredentialsUnreadable:
            return False
