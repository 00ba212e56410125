"""The way to an endpoint that the environment prescribes: which proxy, and which certificates."""

from __future__ import annotations

import os
import ssl
from urllib.parse import unquote, urlsplit

import httpcore

from pytest_tir.core.errors import UsageError
from pytest_tir.providers.endpoint import DEFAULT_PORTS, Endpoint

_PROXY_PORTS = DEFAULT_PORTS | {"socks5": 1080, "socks5h": 1080}


def proxy_for(endpoint: Endpoint) -> httpcore.Proxy | None:
    """Raises ValueError if its address can't be used."""
    if endpoint.is_loopback:
        return None
    from urllib.request import getproxies

    proxies = getproxies()
    address = proxies.get(endpoint.scheme) or proxies.get("all")
    if not address or any(_exempts(entry, endpoint) for entry in proxies.get("no", "").split(",")):
        return None
    parts = urlsplit(address if "://" in address else f"http://{address}")
    if parts.scheme not in _PROXY_PORTS or not parts.hostname:
        raise ValueError("not a proxy's URL")
    port = parts.port or _PROXY_PORTS[parts.scheme]
    user, password = (unquote(part or "").encode() for part in (parts.username, parts.password))
    return httpcore.Proxy(
        httpcore.URL(scheme=parts.scheme, host=parts.hostname.encode("idna"), port=port, target="/"),
        auth=(user, password) if user or password else None,
    )


def _exempts(entry: str, endpoint: Endpoint) -> bool:
    """An entry of NO_PROXY is `*`, or a host or domain with an optional scheme and port."""
    scheme, _, name = entry.strip().lower().rpartition("://")
    if scheme not in ("", "all", endpoint.scheme):
        return False
    name = name.partition("/")[0]
    if not (domain := name.lstrip("*.")):
        return name == "*"
    spellings = (endpoint.host, endpoint.authority, f"{endpoint.host}:{endpoint.origin[2]}")
    return any(f".{spelling}".endswith(f".{domain}") for spelling in spellings)


def tls_context(endpoint: Endpoint) -> ssl.SSLContext | None:
    if endpoint.scheme == "http":
        return None
    import certifi

    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    try:
        if folder and not file:
            context = ssl.create_default_context(capath=folder)
        else:
            context = ssl.create_default_context(cafile=file or certifi.where())
        for bundle in {os.environ.get(name) for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")} - {None, ""}:
            context.load_verify_locations(**{"capath" if os.path.isdir(bundle or "") else "cafile": bundle})
    except OSError as error:
        raise UsageError(f"Can't load SSL_CERT_FILE, REQUESTS_CA_BUNDLE or CURL_CA_BUNDLE: {error}.") from None
    return context
