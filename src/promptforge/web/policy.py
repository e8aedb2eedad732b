"""Which URLs may be fetched, and which addresses dialled. Nothing here touches the network."""

from dataclasses import dataclass
from ipaddress import ip_address, ip_network

from ada_url import URL, HostType

from promptforge.contract.effects import EffectError

_DEFAULT_PORTS = {"http:": 80, "https:": 443}

_BLOCKED = [
    ip_network(network)
    for network in (
        "0.0.0.0/8",  # this network
        "10.0.0.0/8",  # private
        "100.64.0.0/10",  # carrier NAT
        "127.0.0.0/8",  # loopback
        "169.254.0.0/16",  # link-local
        "172.16.0.0/12",  # private
        "192.0.0.0/24",  # protocol assignments
        "192.0.2.0/24",  # documentation
        "192.88.99.0/24",  # 6to4 relay
        "192.168.0.0/16",  # private
        "198.18.0.0/15",  # benchmarking
        "198.51.100.0/24",  # documentation
        "203.0.113.0/24",  # documentation
        "224.0.0.0/4",  # multicast
        "240.0.0.0/4",  # reserved, and broadcast
        "::/96",  # unspecified, loopback and IPv4-compatible
        "::ffff:0:0/96",  # IPv4-mapped
        "64:ff9b::/96",  # NAT64
        "64:ff9b:1::/48",  # NAT64
        "100::/64",  # discard
        "2001:db8::/32",  # documentation
        "2002::/16",  # 6to4
        "3fff::/20",  # documentation
        "fc00::/7",  # unique local
        "fe80::/10",  # link-local
        "fec0::/10",  # site-local
        "ff00::/8",  # multicast
    )
]


class FetchError(EffectError):
    """A fetch that was refused or failed."""


class SoftError(FetchError):
    """A failure that the web Plugin returns as its result, since another URL may well do."""


@dataclass(frozen=True, slots=True)
class Policy:
    allow: tuple[str, ...] = ()  # origins exempt from the scheme, port and address rules
    plain_http: bool = False
    any_port: bool = False
    redirects: int = 5
    body_bytes: int = 8 * 1024 * 1024
    connect_seconds: float = 5
    total_seconds: float = 20

    def exempts(self, url: URL) -> bool:
        """Whether the user has listed the URL's origin under `allow`."""
        origins = (URL(origin).origin for origin in self.allow if URL.can_parse(origin))
        return url.protocol in _DEFAULT_PORTS and url.origin in origins

    def admit(self, url: URL) -> None:
        """Raises `FetchError` unless the URL's scheme, port and kind of host are allowed."""
        exempt = self.exempts(url)
        if not (exempt or url.protocol == "https:" or (url.protocol == "http:" and self.plain_http)):
            raise SoftError(f"scheme not allowed: {url.protocol[:-1]}")
        if url.username or url.password:
            raise FetchError("url must not contain userinfo")
        if exempt:
            return
        if not self.any_port and port_of(url) not in _DEFAULT_PORTS.values():
            raise FetchError(f"port not allowed: {port_of(url)}", hint=allow_hint(url))
        if url.host_type != HostType.DEFAULT:
            raise FetchError(f"ip literal host not allowed: {host_of(url)}", hint=allow_hint(url))

    def admit_redirect(self, source: URL, location: str, hop: int) -> URL:
        """The target of the `hop`th redirect, counted from 1."""
        target = parse(location, source) if URL.can_parse(location, source.href) else None
        try:
            if hop > self.redirects:
                raise FetchError(f"exceeded max redirects ({self.redirects})")
            if target is None:
                raise FetchError("invalid url")
            if (source.protocol, target.protocol) == ("https:", "http:") and not self.plain_http:
                raise FetchError("refusing https to http downgrade")
            self.admit(target)
        except FetchError as refusal:
            to = shown(target) if target else location.partition("?")[0].partition("#")[0]
            raise SoftError(f"redirect from {shown(source)} to {to} refused: {refusal}", hint=refusal.hint) from None
        return target


def parse(text: str, base: URL | None = None) -> URL:
    """The URL without its fragment, read by the WHATWG standard, which knows every spelling of an IP address."""
    try:
        url = URL(text, base.href if base else None)
    except ValueError:
        raise FetchError("invalid url") from None
    url.hash = ""
    return url


def host_of(url: URL) -> str:
    return url.hostname.strip("[]")


def port_of(url: URL) -> int:
    return int(url.port or _DEFAULT_PORTS[url.protocol])


def shown(url: URL) -> str:
    """The URL for a message: without its credentials and its query, which may hold secrets."""
    return f"{url.protocol}//{url.host}{url.pathname}"


def allow_hint(url: URL) -> str:
    return f'if you trust it, add "{url.origin}" to `allow` under [web] in the configuration'


def is_blocked(address: str) -> bool:
    """Whether the address is private or reserved. `ipaddress.is_global` is another set, and varies with Python."""
    parsed = ip_address(address)
    return any(parsed in network for network in _BLOCKED)
