"""Encrypts and decrypts a GitHub App's credentials for storage, with Fernet keys that can be rotated."""

from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from wakeline.publisher.v1.connection_pb2 import AppCredentials
from wakeline_chassis.errors import StartupError, Unavailable


class CredentialsUnreadable(Unavailable):
    """No configured key decrypts the credentials. Work is retried, so that an operator can restore the key."""

    reason = "CREDENTIALS_UNREADABLE"
    message = "No key in WAKELINE_ENCRYPTION_KEYS_FILE opens the connection's credentials."


class CredentialCipher:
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

    def encrypt(self, credentials: AppCredentials) -> bytes:
        return self._keys.encrypt(credentials.SerializeToString())

    def decrypt(self, encrypted: bytes) -> AppCredentials:
        try:
            return AppCredentials.FromString(self._keys.decrypt(encrypted))
        except InvalidToken:
            raise CredentialsUnreadable from None

    def contains(self, encrypted: bytes, credentials: AppCredentials) -> bool:
        """Returns whether the ciphertext holds these credentials. False if its key is lost, so they can be replaced."""
        try:
            return self.decrypt(encrypted) == credentials
        except CredentialsUnreadable:
            return False
