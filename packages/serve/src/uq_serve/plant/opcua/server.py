"""Opening a session with an OPC UA server, which is signed and encrypted unless told otherwise."""

import logging
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from asyncua import Client, ua
from asyncua.crypto import security_policies

from uq_core.errors import InputError
from uq_serve.plant.address import Address
from uq_serve.plant.credentials import Credentials
from uq_serve.plant.opcua import certificates

# Strongest first. The others rest on SHA-1.
_POLICIES = (
    security_policies.SecurityPolicyAes256Sha256RsaPss,
    security_policies.SecurityPolicyAes128Sha256RsaOaep,
    security_policies.SecurityPolicyBasic256Sha256,
)
_HINTS = {
    "User|Identity": "Check UQ_OPCUA_USERNAME and UQ_OPCUA_PASSWORD.",
    "Certificate|Security": "Have it trust the certificate in UQ_OPCUA_CERTIFICATE.",
}
_MODE = ua.MessageSecurityMode.SignAndEncrypt
_SESSION_MILLISECONDS = 60_000  # a server has few sessions, and keeps a killed client's so long


class Server:
    """Its address and our credentials, which are checked before anything connects."""

    def __init__(self, address: Address, credentials: Credentials, insecure: bool) -> None:
        # The link reports each trouble once, and asyncua's own records may quote requests.
        logging.getLogger("asyncua").setLevel(logging.CRITICAL + 1)
        self._address = address
        self._credentials = credentials
        trust, own, key = credentials.trust, credentials.certificate, credentials.key
        self._trusted = None
        if insecure and not (trust or own):
            return
        if not (trust and own and key):
            raise InputError(
                f"{address} needs UQ_OPCUA_TRUST, the file of the server's certificate, and "
                "UQ_OPCUA_CERTIFICATE and UQ_OPCUA_KEY, the service's own, which are made if "
                "neither file exists. To go without security, set none and add --insecure."
            )
        self._trusted = certificates.read_certificate(trust)
        if not (own.exists() or key.exists()):
            certificates.make_certificate(own, key)
        self._own = certificates.read_certificate(own)
        self._key = certificates.read_key(key)
        self._uri = certificates.application_uri(self._own, own)

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Client]:
        """The user and the password are sent only once the server has proved who it is."""
        client = Client(str(self._address))
        client.name = client.description = "uq"
        client.session_timeout = _SESSION_MILLISECONDS
        try:
            await self._secure(client)
            if self._credentials.username:
                client.set_user(self._credentials.username)
                client.set_password(self._credentials.password)
            async with client:
                yield client
        except ua.UaStatusCodeError as error:
            name = ua.StatusCode(error.code).name
            hint = next((hint for words, hint in _HINTS.items() if re.search(words, name)), "")
            raise ConnectionError(f"The server answered {name}. {hint}") from None

    async def _secure(self, client: Client) -> None:
        if self._trusted is None:
            return
        endpoints = await client.connect_and_get_server_endpoints()
        offered = {own.SecurityPolicyUri: own for own in endpoints if own.SecurityMode == _MODE}
        policy = next((policy for policy in _POLICIES if policy.URI in offered), None)
        if policy is None:
            raise ConnectionError(
                "The server offers no endpoint that signs and encrypts with Basic256Sha256 or a "
                "later policy. Have one enabled."
            )
        certificates.check_server(offered[policy.URI].ServerCertificate or b"", self._trusted)
        client.application_uri = self._uri
        # The channel is encrypted to the trusted certificate, so only its owner can answer.
        trusted, own = map(certificates.as_der, (self._trusted, self._own))
        await client.set_security(policy, own, self._key, server_certificate=trusted, mode=_MODE)
