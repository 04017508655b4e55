"""The URL of a broker or a server."""

from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from uq_core.errors import InputError

_PORTS = {"mqtt": 1883, "mqtts": 8883, "opc.tcp": 4840}


@dataclass(frozen=True)
class Address:
    """It never holds a secret, so it may be shown."""

    scheme: str
    host: str
    port: int
    path: str  # with no slash in front

    @classmethod
    def parse(cls, url: str, flag: str, schemes: Sequence[str]) -> "Address":
        """No error repeats the URL, which may hold a password."""
        forms = " or ".join(f"{scheme}://HOST:PORT" for scheme in schemes)
        if any(mark in url for mark in "@?#;"):
            raise InputError(
                f"{flag} must be a plain address, since any user of this machine can read a "
                "command line. Put a user and a password in the environment, or in a file named "
                "by --credentials."
            )
        try:
            parts = urlsplit(url.strip())
            host = (parts.hostname or "").encode("idna").decode()
            port = parts.port or _PORTS.get(parts.scheme, 0)
        except ValueError:
            host = ""
        if not host or parts.scheme not in schemes:
            raise InputError(f"{flag} must have the form {forms}.")
        return cls(parts.scheme, host, port, parts.path.removeprefix("/"))

    @property
    def protocol(self) -> str:
        """The name of its extra, and in capitals, of its credentials."""
        return "opcua" if self.scheme == "opc.tcp" else "mqtt"

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}" + (f"/{self.path}" if self.path else "")
