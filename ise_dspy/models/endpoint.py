"""Where a model's requests go, and with what credentials."""

import base64
import ipaddress
import os
import re
from collections.abc import Mapping
from typing import Any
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
        self, provider: Provider, api_base: str | None, api_key_env: str | None, lm: Mapping[str, Any]
    ) -> None:
        """`lm` holds the settings of the user's own `dspy.LM`, if they gave one."""
        if not isinstance(lm.get("api_key") or "", str):
            raise InputError("The api_key of a dspy.LM must be text. Pass the key itself, or use api_key_env.")
        self.variables = (api_key_env,) if api_key_env else provider.keys
        self.headers = {**(lm.get("headers") or {}), **(lm.get("extra_headers") or {})}
        self.address = provider.address
        self.api_version = _api_version(provider, lm.get("api_version"))
        self._added_path = _ADDED_PATHS.get(provider.name, "")
        self._key = None if api_key_env else lm.get("api_key")
        self._secrets = {*self.headers.values(), *(value.rpartition(" ")[2] for value in self.headers.values())}
        if api_base is not None:
            self.address = self._parse(api_base, default_path=urlsplit(provider.address or "").path)

    @property
    def is_local(self) -> bool:
        """Whether it is on this machine or its network, so that a proxy for the internet must not see its prompts."""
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
            valid = url.scheme in ("http", "https") and url.hostname and url.port != 0 and url.hostname.encode("idna")
        except ValueError:
            valid = False
        if not valid or not re.fullmatch(r"[!-~]+", api_base.strip()):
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


def _api_version(provider: Provider, given: Any) -> str | None:
    """The date of Azure's dated API, if one is asked for. Its v1 API needs none."""
    if provider.name != "azure-chat":
        if given:
            raise InputError("Only an azure/ model takes an api_version. Name it azure/DEPLOYMENT, or leave that out.")
        return None
    version = str(given or os.environ.get("AZURE_API_VERSION") or os.environ.get("OPENAI_API_VERSION") or "").strip()
    return version if version[:1].isdigit() else None


def one_line(said: str) -> str:
    """Another program's error text, made fit to show."""
    line = " ".join("".join(c if c.isprintable() else " " for c in _KEY_LIKE.sub("***", said)).split())
    return line.rstrip(".") if len(line) <= _LONGEST_QUOTE else f"{line[:_LONGEST_QUOTE]}…"
