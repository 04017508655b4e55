"""Connecting to a broker, for the source and the publisher alike."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from uq_core.errors import InputError
from uq_serve.plant.address import Address
from uq_serve.plant.credentials import Credentials

KEEPALIVE_SECONDS = 10  # a broker gives a client up after one and a half times this
TURN_SECONDS = 0.05
_LONGEST_TOPIC = 2**16 - 1
_HINTS = {
    "Not authorized": " Check UQ_MQTT_USERNAME and UQ_MQTT_PASSWORD",
    "Bad user name or password": " Check UQ_MQTT_USERNAME and UQ_MQTT_PASSWORD",
    "Unsupported protocol version": " It must speak MQTT 5",
    "Session taken over": " Another client has the same id. Give each its own UQ_MQTT_CLIENT_ID",
}


class Broker:
    """Its address and our credentials, which are checked before anything connects."""

    def __init__(self, address: Address, credentials: Credentials, insecure: bool) -> None:
        self.address = address
        self.credentials = credentials
        self._tls = _tls_context(credentials) if address.scheme == "mqtts" else None
        if self._tls is None and (credentials.trust or credentials.certificate):
            raise InputError(f"{address} would not use your certificates. Write mqtts:// for TLS.")
        if self._tls is None and credentials.username and not insecure:
            raise InputError(
                f"{address} would get the user and the password in clear text. Write mqtts:// for "
                "TLS, or on a network that you trust, add --insecure."
            )

    def client(self, client_id: str) -> Client:
        """Take a new one for each connection, so that none sends what was meant for the last."""
        client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=MQTTv5, manual_ack=True)
        if self.credentials.username:
            client.username_pw_set(self.credentials.username, self.credentials.password or None)
        if self._tls is not None:
            client.tls_set_context(self._tls)
        return client

    @contextmanager
    def connected(self, client: Client, clean: bool, **asked: int) -> Iterator[Properties]:
        """Give what the broker says of itself. Leaving is no goodbye, so a last will is sent."""
        answers: list[Properties] = []

        def on_connect(_: Client, __: Any, ___: Any, reason: Any, told: Any) -> None:
            if reason.is_failure:
                raise _failure("The broker refused the connection", reason)
            answers.append(told)

        def on_disconnect(_: Client, __: Any, flags: Any, reason: Any, ___: Any) -> None:
            if flags.is_disconnect_packet_from_server:
                raise _failure("The broker ended the connection", reason)

        client.on_connect = on_connect
        client.on_disconnect = on_disconnect
        wishes = properties(PacketTypes.CONNECT, **asked)
        try:
            host, port = self.address.host, self.address.port
            client.connect(host, port, KEEPALIVE_SECONDS, clean_start=clean, properties=wishes)
            while not answers:
                turn(client)
            yield answers[0]
        except ssl.SSLCertVerificationError as error:
            raise ConnectionError(
                f"The broker's certificate is not trusted: {error.verify_message.rstrip('.')}. "
                "Use the host's name that it holds, and name its authority in UQ_MQTT_TRUST."
            ) from None
        finally:
            if (socket := client.socket()) is not None:
                socket.close()


def turn(client: Client, seconds: float = TURN_SECONDS) -> None:
    """Read a packet if one comes in time, and write what waits. Callbacks run in here."""
    if client.loop(seconds):
        raise ConnectionError("The connection to the broker was lost")


def properties(packet: int, **values: int) -> Properties:
    """Of one packet, by their names in MQTT 5."""
    made = Properties(packet)
    for name, value in values.items():
        setattr(made, name, value)
    return made


def check_topic(topic: str, what: str) -> None:
    """A broker drops a client that names a topic wrongly."""
    plain = topic.isprintable() and not set(topic) & set("+#") and not topic.startswith("$share/")
    if not plain or not 0 < len(topic.encode()) <= _LONGEST_TOPIC:
        raise InputError(
            f"{what} is '{topic[:80]}', but must be one whole topic with no + or #, such as "
            "plant/oven/T1."
        )


def _failure(what: str, reason: object) -> ConnectionError:
    return ConnectionError(f"{what}: {reason}.{_HINTS.get(str(reason), '')}")


def _tls_context(credentials: Credentials) -> ssl.SSLContext:
    """It checks the broker's certificate and name, against the system's authorities by default."""
    try:
        context = ssl.create_default_context(cafile=credentials.trust)
    except OSError as error:
        raise InputError(
            f"UQ_MQTT_TRUST must name a certificate in PEM form, but {credentials.trust} gave: "
            f"{error.strerror}."
        ) from None
    try:
        if credentials.certificate:
            # With no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(credentials.certificate, credentials.key, password="")
    except OSError as error:
        raise InputError(
            "UQ_MQTT_CERTIFICATE and UQ_MQTT_KEY must name a certificate and its unencrypted key, "
            f"in PEM form, but they gave: {error.strerror}."
        ) from None
    return context
