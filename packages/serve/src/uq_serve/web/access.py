"""Who may use the service."""

import hashlib
import hmac
import os
import re
from collections.abc import Mapping
from ipaddress import ip_address
from pathlib import Path

from uq_core.errors import InputError
from uq_serve.limits import Refusal

TOKEN_VARIABLE = "UQ_SERVE_TOKEN"
_HOW = 'Make one with: python -c "import secrets; print(secrets.token_urlsafe())"'
_HOST = re.compile(r"(?:\[([0-9a-f:]+)\]|([\w.-]+))(?::\d+)?")


def is_loopback(host: str) -> bool:
    """Names are not looked up, since their owners can point them anywhere."""
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def token_for(host: str, file: Path | None) -> str | None:
    """Return the token that requests must carry. Only a loopback address may go without."""
    token = os.environ.get(TOKEN_VARIABLE)
    if file is not None:
        with file.open(encoding="utf-8-sig", errors="replace") as text:
            token = text.read(1024)
    if token is None:
        if is_loopback(host):
            return None
        raise InputError(
            f"--host '{host}' is not a loopback address, so it needs a token. Put one in "
            f"{TOKEN_VARIABLE}, or in a file named by --token-file. {_HOW}"
        )
    if not re.fullmatch(r"[!-~]{16,512}", token.strip()):
        raise InputError(
            f"The token in {file or TOKEN_VARIABLE} must be 16 to 512 ASCII characters with no "
            f"spaces. {_HOW}"
        )
    return token.strip()


def check_token(headers: Mapping[str, str], token: str) -> None:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    # Digests have one length, so the time taken does not tell the token's.
    offered, wanted = (hashlib.sha256(text.encode()).digest() for text in (given.strip(), token))
    if not hmac.compare_digest(offered, wanted) or scheme.lower() != "bearer":
        raise Refusal(401, "Send the service's token, as `Authorization: Bearer TOKEN`.")


def check_local(headers: Mapping[str, str], *, linkable: bool) -> None:
    """Keep other web sites from using a service that has no token, through a local browser."""
    host = headers.get("host", "").lower()
    parts = _HOST.fullmatch(host)
    if parts is None or not is_loopback(parts[1] or parts[2]):
        raise Refusal(403, "With no token, the Host must be localhost or a loopback address.")
    foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    if headers.get("origin", f"http://{host}") != f"http://{host}" or (foreign and not linkable):
        raise Refusal(403, "With no token, requests from other web sites are refused.")
