"""A private certificate authority."""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Certificate(NamedTuple):
    pem: str
    key: str
    pem_file: Path
    key_file: Path


class Authority:
    def __init__(self, folder, name):
        self._folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _named(name)
        signs = x509.KeyUsage(*[False] * 5, key_cert_sign=True, crl_sign=True, encipher_only=False, decipher_only=False)
        self.pem = self._signed(self._name, self._key, x509.BasicConstraints(ca=True, path_length=0), signs)
        self.file = folder / f"{name}.crt"
        self.file.write_text(self.pem)
        self.trust = ssl.create_default_context(cadata=self.pem)

    def issue(self, *hosts):
        key = ec.generate_private_key(ec.SECP256R1())
        names = [x509.IPAddress(ipaddress.ip_address(h)) if h[0].isdigit() else x509.DNSName(h) for h in hosts]
        pem = self._signed(_named(hosts[0][:64]), key, x509.SubjectAlternativeName(names))
        certificate = Certificate(pem, private_pem(key), *(self._folder / f"{hosts[0]}.{e}" for e in ("crt", "key")))
        certificate.pem_file.write_text(pem)
        certificate.key_file.write_text(certificate.key)
        return certificate

    def _signed(self, subject, key, *critical):
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            self._name,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            now - timedelta(hours=1),
            now + timedelta(1),
        )
        builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        builder = builder.add_extension(issuer, critical=False)
        for extension in critical:
            builder = builder.add_extension(extension, critical=True)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def private_pem(key):
    layout = serialization.PrivateFormat.PKCS8
    return key.private_bytes(serialization.Encoding.PEM, layout, serialization.NoEncryption()).decode()


def _named(name):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
