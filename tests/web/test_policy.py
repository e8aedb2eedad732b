"""The address and URL rules. These tests only call functions: nothing is looked up or dialled."""

import asyncio
import random
from ipaddress import IPv4Address, ip_network

import pytest

from promptforge.web.fetcher import allowed_addresses
from promptforge.web.policy import FetchError, Policy, SoftError, is_blocked, parse

RANGES = [
    ip_network(text)
    for text in """0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24
    192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/4 240.0.0.0/4
    255.255.255.255/32 ::/128 ::1/128 ::/96 ::ffff:0:0/96 64:ff9b::/96 64:ff9b:1::/48 100::/64 2001:db8::/32 2002::/16
    3fff::/20 fc00::/7 fe80::/10 fec0::/10 ff00::/8""".split()  # noqa: SIM905
]


@pytest.mark.parametrize("network", RANGES, ids=str)
def test_a_range_is_blocked_to_its_ends_and_no_further(network):
    assert is_blocked(str(network[0])) and is_blocked(str(network[-1]))
    for number in (int(network[0]) - 1, int(network[-1]) + 1):
        if 0 <= number < 2**network.max_prefixlen:
            neighbour = type(network[0])(number)
            assert is_blocked(str(neighbour)) == any(neighbour in other for other in RANGES)


def test_embedded_and_scoped_addresses_are_blocked():
    assert all(map(is_blocked, ["::ffff:8.8.8.8", "64:ff9b::808:808", "fe80::1%eth0"]))
    assert not any(map(is_blocked, ["8.8.8.8", "2606:4700::1", "2001::1"]))


@pytest.mark.parametrize(
    ("url", "kind", "message"),
    [
        ("/path", FetchError, "invalid url"),
        ("https://a b/", FetchError, "invalid url"),
        ("HTTP://u:p@a.test:81/", SoftError, "scheme not allowed: http"),
        ("https://u@a.test:81/", FetchError, "url must not contain userinfo"),
        ("https://:p@a.test/", FetchError, "url must not contain userinfo"),
        ("https://10.0.0.1:81/", FetchError, "port not allowed: 81"),
        ("https://a.test:0/", FetchError, "port not allowed: 0"),
        ("https://[0:0::1]/", FetchError, "ip literal host not allowed: ::1"),
        ("https://１２７。0.0.1./", FetchError, "ip literal host not allowed: 127.0.0.1"),
    ],
)
def test_refusals_come_in_order(url, kind, message):
    with pytest.raises(FetchError) as refusal:
        Policy().admit(parse(url))
    assert (type(refusal.value), refusal.value.message) == (kind, message)


def test_every_spelling_of_an_address_is_a_literal():
    chance = random.Random(1)
    for _ in range(300):
        address = IPv4Address(chance.getrandbits(32))
        leading = chance.randrange(4)
        parts = [*address.packed[:leading], int.from_bytes(address.packed[leading:])]
        host = ".".join(chance.choice(["{:d}", "0x{:x}", "0{:o}"]).format(part) for part in parts)
        with pytest.raises(FetchError, match=f"^ip literal host not allowed: {address}$"):
            Policy().admit(parse(f"https://{host}/"))


def test_an_allowed_origin_is_exact():
    policy = Policy(("HTTP://Wiki.test:80/", "file:///"))
    policy.admit(parse("http://wiki.test/page"))
    for url in ("http://wiki.test:81/", "http://a.wiki.test/", "http://u@wiki.test/", "file:///x", "data:,x"):
        with pytest.raises(FetchError):
            policy.admit(parse(url))


@pytest.mark.parametrize(
    ("location", "hop", "ending"),
    [
        ("http://b.test/?k=1", 6, "http://b.test/ refused: exceeded max redirects (5)"),
        ("http://b.test/", 5, "http://b.test/ refused: refusing https to http downgrade"),
        ("//u:p@b.test/", 1, "https://b.test/ refused: url must not contain userinfo"),
        ("https://0x7f.1/", 1, "https://127.0.0.1/ refused: ip literal host not allowed: 127.0.0.1"),
        ("https://[?k=1", 1, "https://[ refused: invalid url"),
    ],
)
def test_redirect_refusals_are_soft(location, hop, ending):
    with pytest.raises(SoftError) as refusal:
        Policy().admit_redirect(parse("https://a.test/p?secret"), location, hop)
    assert refusal.value.message == f"redirect from https://a.test/p to {ending}"


def addresses_for(answers, allow=()):
    async def resolve(host):
        if answers is None:
            raise OSError
        return answers

    return asyncio.run(allowed_addresses(parse("https://a.test/"), Policy(allow), resolve))


def test_only_allowed_answers_are_left_to_dial():
    assert addresses_for(["10.0.0.1", "8.8.8.8", "::1"]) == ["8.8.8.8"]
    assert addresses_for(["10.0.0.1"], allow=("https://a.test",)) == ["10.0.0.1"]


@pytest.mark.parametrize(
    ("answers", "kind", "message"),
    [
        (["10.0.0.1"], FetchError, "host a.test has no allowed address"),
        ([], FetchError, "host a.test has no allowed address"),
        (None, SoftError, "dns resolution failed for a.test"),
    ],
)
def test_a_host_with_nothing_to_dial(answers, kind, message):
    with pytest.raises(FetchError) as refusal:
        addresses_for(answers)
    assert (type(refusal.value), refusal.value.message) == (kind, message)
