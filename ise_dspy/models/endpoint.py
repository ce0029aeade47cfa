"""Where a model's requests go, and with what credentials."""

import base64
import ipaddress
import os
import re
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

from ise_dspy.errors import InputError
from ise_dspy.models.providers import DECISIONS, Provider

_EXAMPLE = "such as http://localhost:8080/v1"
_KEY_LIKE = re.compile(r"\b(sk-|AIza|Bearer )[\w*.-]{6,}")  # Servers also echo a key with its middle starred out.
_LONGEST_QUOTE = 300
# What a request adds to the address by itself, and a user may have pasted with it.
_ADDED_PATHS = {"azure-chat": r"(?<=/openai)/deployments/[^/]+$", DECISIONS: r"/v1(/systemone)?$"}


class Endpoint:
    """An address that is safe to print and to hash, with its secrets kept apart."""

    def __init__(
        self,
        provider: Provider,
        *,
        api_base: str | None,
        api_key_env: str | None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        api_version: str | None = None,
    ) -> None:
        self.variables = (api_key_env,) if api_key_env else provider.keys
        self.headers = dict(headers or {})
        self.address = provider.address
        self.api_version = api_version
        self._added_path = _ADDED_PATHS.get(provider.name, "")
        self._key = None if api_key_env else api_key
        self._secrets = {*self.headers.values(), *(value.rpartition(" ")[2] for value in self.headers.values())}
        if api_base is not None:
            self.address = self._parse(api_base, default_path=urlsplit(provider.address or "").path)

    @property
    def nearby(self) -> bool:
        """On this machine or its network, so that a proxy set for the internet must not see its prompts."""
        host = urlsplit(self.address or "").hostname
        if host is None:
            return False
        try:
            return not ipaddress.ip_address(host).is_global
        except ValueError:
            return "." not in host or host.endswith((".localhost", ".local", ".internal"))

    @property
    def key_source(self) -> str | None:
        """Where the key comes from, in words for a message."""
        if self._key or not self.variables:
            return "the api_key of the dspy.LM" if self._key else None
        # A name in mixed case may well be a key, pasted where its variable's name belongs.
        return " or ".join(name if name.isupper() else "the variable in --api-key-env" for name in self.variables)

    def key(self, model: str) -> str | None:
        """Read at each call, so that connecting needs no key."""
        if self.key_source is None:
            return None
        key = (self._key or next(filter(None, map(os.environ.get, self.variables)), "")).strip()
        if not key:
            raise InputError(
                f"{model} needs a key. Set {self.key_source}, or name another variable with --api-key-env."
            )
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"The key in {self.key_source} holds characters that no key has. Copy it again.")
        self._secrets = self._secrets | {key}
        return key

    def quote(self, said: str) -> str:
        """A server's words on one short line, with no secret and no control characters."""
        for secret in sorted(self._secrets, key=len, reverse=True):
            if len(secret) > 3:
                said = said.replace(secret, "***").replace(secret.replace("/", r"\/"), "***")
        return one_line(said)

    def _parse(self, api_base: str, *, default_path: str) -> str:
        # No message repeats the address, which may hold a password.
        try:
            url = urlsplit(api_base.strip())
            sound = url.scheme in ("http", "https") and url.hostname and url.port != 0 and url.hostname.encode("idna")
        except ValueError:
            sound = False
        if not sound or not re.fullmatch(r"[!-~]+", api_base.strip()):
            raise InputError(f"--api-base is not an http or https address. Give one in full, {_EXAMPLE}.")
        if url.query or url.fragment:
            raise InputError(f"--api-base cannot hold ? or #. Give the address alone, {_EXAMPLE}, and --api-key-env.")
        login, _, host = url.netloc.rpartition("@")
        if login:
            user, _, password = map(unquote, login.partition(":"))
            token = base64.b64encode(f"{user}:{password}".encode()).decode()
            self.headers["Authorization"] = f"Basic {token}"
            self._secrets |= {login, password or user, token}
        path = re.sub(self._added_path, "", url.path.rstrip("/").removesuffix("/chat/completions"))
        return f"{url.scheme}://{host}{path or default_path}"


def one_line(said: str) -> str:
    """Another program's error text, made fit to show."""
    line = " ".join("".join(c if c.isprintable() else " " for c in _KEY_LIKE.sub("***", said)).split())
    return line.rstrip(".") if len(line) <= _LONGEST_QUOTE else f"{line[:_LONGEST_QUOTE]}…"
