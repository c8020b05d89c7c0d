"""Access control: checks each request's key and, for a browser, the site that the request comes from."""

import ipaddress
import re
from base64 import b64encode
from collections.abc import Awaitable
from functools import lru_cache
from hashlib import sha256
from hmac import compare_digest
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import HTTPException, Request, Security
from fastapi.security import HTTPBearer
from pydantic import SecretStr
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stream_recs.errors import BadInput
from stream_recs.settings import Settings
from stream_recs.web.browser import DASHBOARD
from stream_recs.web.replies import problem

# These hold no data. Every other path needs a key, if one is set.
PAGES = ("/", "/docs", "/docs/")
OPEN_PATHS = {*PAGES, "/openapi.json", "/healthz", "/readyz"}
OPEN_FOLDERS = ("/static/", "/swagger/")

POLICY = b"default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
(_INLINE_SCRIPT,) = re.findall(rb"<script>(.*?)</script>", DASHBOARD.read_bytes())
PAGE_POLICIES = {
    "/": POLICY + b"; script-src 'self' 'sha256-%b'" % b64encode(sha256(_INLINE_SCRIPT).digest()),
    "/docs": POLICY + b"; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'",
}
SECURITY_HEADERS = (
    (b"cache-control", b"no-store"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
)

Headers = dict[bytes, bytes]
bearer = HTTPBearer(
    scheme_name="key", description="`api_key`, or `read_key` for lists. Needed only if one is set.", auto_error=False
)


def check_exposure(settings: Settings) -> None:
    """Refuse settings that would let a client write without the `api_key`."""
    api_key, read_key = _as_bytes(settings.api_key), _as_bytes(settings.read_key)
    if api_key:
        if read_key == api_key:
            raise BadInput("read_key must differ from api_key, or it could write")
    elif read_key:
        raise BadInput("read_key needs an api_key too, or anyone could write: set STREAM_RECS_API_KEY")
    elif not _is_loopback(settings.host):
        raise BadInput(f"refusing to listen on {settings.host!r} without an api_key: set STREAM_RECS_API_KEY")


async def api_key_required(request: Request, _documented: Annotated[object, Security(bearer)]) -> None:
    """A dependency of the routes that write, or that show what users did."""
    if not request.scope["operator"]:
        raise HTTPException(403, "the read_key only reads lists: this needs the api_key")


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app = app
        self._api_key, self._read_key = _as_bytes(settings.api_key), _as_bytes(settings.read_key)

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        def send_with_headers(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                policy = PAGE_POLICIES.get(scope["path"], POLICY)
                message["headers"] = [*message["headers"], (b"content-security-policy", policy), *SECURITY_HEADERS]
            return send(message)

        return (self._refusal(scope) or self.app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> ASGIApp | None:
        headers, path = dict(scope["headers"]), scope["path"]
        if _from_another_site(headers) and not (path in PAGES and headers.get(b"sec-fetch-dest") == b"document"):
            return problem(403, "another site's page may not use this server")
        if not self._api_key:
            # Stops DNS rebinding: a site can resolve its own name to 127.0.0.1, which makes this server same-origin.
            scope["operator"] = _names_loopback(headers.get(b"host", b"localhost"))
            return None if scope["operator"] else problem(403, "without an api_key, only localhost is served")
        key = _presented_key(headers)
        scope["operator"] = compare_digest(key, self._api_key)
        may_read = scope["operator"] or (self._read_key and compare_digest(key, self._read_key))
        if may_read or path in OPEN_PATHS or path.startswith(OPEN_FOLDERS):
            return None
        return problem(401, "send a valid key, as `Authorization: Bearer <key>`", {"WWW-Authenticate": "Bearer"})


def _as_bytes(key: SecretStr | None) -> bytes:
    return key.get_secret_value().strip().encode() if key else b""


def _presented_key(headers: Headers) -> bytes:
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    return key.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")


def _from_another_site(headers: Headers) -> bool:
    """Browsers send Sec-Fetch-Site only to HTTPS and loopback, so Origin is the fallback. Programs send neither."""
    if site := headers.get(b"sec-fetch-site"):
        return site not in (b"same-origin", b"none")
    return b"origin" in headers and headers[b"origin"].partition(b"://")[2] != headers.get(b"host")


@lru_cache(maxsize=16)
def _names_loopback(host: bytes) -> bool:
    try:
        return _is_loopback(urlsplit(f"//{host.decode()}").hostname or "")
    except ValueError:
        return False


def _is_loopback(name: str) -> bool:
    try:
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
