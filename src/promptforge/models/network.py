"""Which addresses are on the user's own machine or network, and how the environment says to reach the rest."""

import os
import ssl
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from promptforge.contract.effects import EffectError
from promptforge.models.failures import CONNECTION

_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def is_loopback(url: str) -> bool:
    host = _host(url)
    return host == "localhost" if isinstance(host, str) else host.is_loopback


def is_nearby(url: str) -> bool:
    """Whether the address looks like one on the user's own machine or network."""
    host = _host(url)
    if isinstance(host, str):
        return "." not in host or host.endswith((".local", ".lan", ".internal"))
    return host.is_private


def shown(url: str) -> str:
    """The address without the parts that can hold a secret."""
    scheme, _, rest = url.partition("?")[0].partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names for `url`. A loopback address has none, as a proxy is another machine."""
    from urllib.request import getproxies, proxy_bypass

    if is_loopback(url):
        return None
    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not proxy.startswith(("http://", "https://")):
        hint = "set HTTPS_PROXY to an http:// proxy, or list the host in NO_PROXY"
        raise EffectError(CONNECTION, f"the proxy {shown(proxy)} is not an HTTP proxy", hint)
    return proxy


def certificates() -> ssl.SSLContext | None:
    """A context that also trusts the authorities named in the environment, if it names any."""
    named = {os.environ[name]: name for name in _CERTIFICATE_VARIABLES if os.environ.get(name)}
    if not named:
        return None
    context = ssl.create_default_context()
    for path, name in named.items():
        if name.startswith("SSL_"):
            continue  # OpenSSL has read its own two
        try:
            if os.path.isdir(path):
                context.load_verify_locations(capath=path)
            else:
                context.load_verify_locations(cafile=path)
        except OSError as error:
            raise EffectError(CONNECTION, f"cannot load the certificates in ${name}: {error.strerror}") from None
    return context


def _host(url: str) -> str | IPv4Address | IPv6Address:
    try:
        host = urlsplit(url).hostname or ""
    except ValueError:
        return url
    try:
        return ip_address(host)
    except ValueError:
        return host
