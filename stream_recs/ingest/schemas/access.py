"""The registry's address, password and TLS."""

import re
import ssl
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import unquote

from pydantic import SecretStr

from stream_recs.errors import BadInput
from stream_recs.settings import Settings

# The login ends at the last "@", so that no part of a password with an unescaped "/" is taken for the host.
URL = re.compile(r"(?P<scheme>https?://)((?P<user>[^:]*)(:(?P<password>.*))?@)?(?P<rest>[\w.\[\]:-]+(/[^\s@?#,]*)?)")
FORM = "bad setting: schema_registry_url must be one URL, like https://[user:password@]host:8081"


class Access(NamedTuple):
    """It is hashable, so that batches with the same settings share their schemas."""

    url: str | None
    username: str | None
    password: SecretStr | None
    ca_file: Path | None
    cert_file: Path | None
    key_file: Path | None

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(
            settings.schema_registry_url,
            settings.schema_registry_username,
            settings.schema_registry_password,
            settings.schema_registry_ca_file,
            settings.schema_registry_cert_file,
            settings.schema_registry_key_file,
        )

    def __repr__(self) -> str:
        return "Access(…)"

    def address(self) -> str:
        """The URL without its login."""
        parts = self._parts()
        return parts["scheme"] + parts["rest"].rstrip("/")

    def login(self) -> tuple[str, str] | None:
        """The separate settings come before the URL's user and password."""
        parts = self._parts()
        user = self.username or unquote(parts["user"] or "")
        password = self.password.get_secret_value() if self.password else unquote(parts["password"] or "")
        if password and not user:
            raise BadInput("bad setting: the schema registry's password needs schema_registry_username")
        return (user, password) if user else None

    def tls(self) -> ssl.SSLContext:
        if self.key_file and not self.cert_file:
            raise BadInput("bad setting: schema_registry_key_file needs schema_registry_cert_file")
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file, password="")  # or it would prompt for one
        except OSError as error:
            files = "schema_registry_ca_file, schema_registry_cert_file or schema_registry_key_file"
            raise BadInput(f"cannot read {files}: {error}") from None
        return context

    def _parts(self) -> re.Match[str]:
        if not (parts := URL.fullmatch(self.url or "")):
            raise BadInput(FORM)
        return parts
