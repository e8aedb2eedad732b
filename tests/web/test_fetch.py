import asyncio
import gzip
import itertools
import tracemalloc

import brotli
import pytest

from promptforge.config.settings import WebSettings
from promptforge.contract.effects import EffectError
from promptforge.system.downloads import save
from promptforge.system.paths import text_of
from promptforge.web.fetcher import Download, download
from promptforge.web.pages import page_text
from promptforge.web.policy import Policy

PARAGRAPH = "<p>Rye dough is wetter than wheat dough, and it rises slowly, so start it the night before you bake.</p>"


async def to_loopback(host):
    return ["127.0.0.1"]


def fetch(url, *, max_chars=40000, raw=False, resolve=to_loopback, **policy):
    policy.setdefault("allow", (url,))
    return asyncio.run(page_text(url, max_chars, raw, Policy(**policy), resolve))


def body_of(result):
    return result.partition("\n\n")[2]


def test_the_result_has_the_final_url_without_its_fragment(site):
    site.page("/end", b"hello")
    start = site.page("/start", status=302, Location="end?a=%2F+b#part")
    assert fetch(start + "#top") == f"url: {site.base}/end?a=%2F+b\ntruncated: false\nextraction: plain\n\nhello"
    assert [path for path, _ in site.requests] == ["/start", "/end?a=%2F+b"]


def test_each_hop_is_looked_up_once_and_dialled_at_that_answer(site):
    lookups = []

    async def resolve(host):
        lookups.append(host)
        return ["127.0.0.1"]

    site.page("/a", status=307, Location="/b")
    site.page("/b", b"there")
    assert body_of(fetch(f"http://pinned.test:{site.server_port}/a", resolve=resolve)) == "there"
    assert lookups == ["pinned.test", "pinned.test"]
    assert site.requests[1][1]["Host"] == f"pinned.test:{site.server_port}"


def test_a_redirect_does_not_inherit_an_exemption(site, other_site):
    other_site.page("/", b"private")
    url = site.page("/", status=302, Location=other_site.base)
    assert fetch(url) == f"redirect from {url} to {other_site.base}/ refused: scheme not allowed: http"
    site.page("/", status=302, Location=f"http://inside.test:{other_site.server_port}/")
    with pytest.raises(EffectError, match=r"^host inside\.test has no allowed address$"):
        fetch(url, plain_http=True, any_port=True)
    assert other_site.requests == []


def test_five_redirects_are_followed_and_no_more(site):
    for hop in range(6):
        site.page(f"/{hop}", status=301, Location=f"/{hop + 1}")
    site.page("/6", b"end")
    assert body_of(fetch(f"{site.base}/1")) == "end"
    assert fetch(f"{site.base}/0").endswith(f"/5 to {site.base}/6 refused: exceeded max redirects (5)")


def test_nothing_ambient_is_sent(site, other_site, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login me password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("http_proxy", other_site.base)
    monkeypatch.setenv("no_proxy", "")
    site.page("/b")
    fetch(site.page("/a", status=302, Location="/b", Set_Cookie="a=b"))
    assert set(site.requests[1][1]) == {"Host", "User-Agent", "Accept", "Accept-Encoding"}
    assert other_site.requests == []


@pytest.mark.parametrize("content_type", ["text/html", "application/ld+json"])
def test_an_endless_document_is_refused(site, content_type):
    url = site.page("/", itertools.repeat(b" " * 65536), content_type)
    assert fetch(url) == f"response from {url} exceeds the 8388608-byte size cap"


def test_flat_text_is_cut_at_the_cap_and_a_body_of_just_that_size_is_whole(site):
    endless = site.page("/endless", itertools.repeat("é".encode() * 999))
    assert fetch(endless, body_bytes=5).endswith("truncated: true\nextraction: plain\n\néé")
    exact = site.page("/exact", b"[123]", "application/json", Content_Length="5")
    assert fetch(exact, body_bytes=5).endswith("truncated: false\nextraction: plain\n\n[123]")


@pytest.mark.parametrize(
    ("encoding", "compress"), [("gzip", gzip.compress), ("br", lambda data: brotli.compress(data, quality=2))]
)
def test_a_compression_bomb_is_never_unpacked(site, encoding, compress):
    url = site.page("/", compress(bytes(64 << 20)), "application/json", Content_Encoding=encoding)
    tracemalloc.start()
    try:
        assert fetch(url, body_bytes=1 << 20) == f"response from {url} exceeds the 1048576-byte size cap"
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()


def test_a_server_that_never_answers_times_out(site):
    url = site.page("/", status=None)
    assert fetch(url + "?k=1", total_seconds=0.2) == f"request to {url} timed out; try again or use a different URL"


def test_part_of_a_body_is_never_returned(site):
    def stalling():
        yield b"start"
        site.ending.wait()

    for url in (site.page("/stalls", stalling()), site.page("/breaks", b"start", Content_Length="99")):
        assert fetch(url, total_seconds=1).startswith(f"the response body from {url} could not be read")


def test_a_failed_handshake_is_a_network_error(site):
    url = f"https://a.test:{site.server_port}/?q=1"
    assert fetch(url) == f"fetch failed for {url}: network error; try a different URL"


@pytest.mark.parametrize(
    ("content_type", "body", "expected"),
    [
        (None, b"x", "declared no content type"),
        ("text", b"x", "content type text from"),
        ("text/\xff", b"x", "content type text/\ufffd from"),
        ("application/javascript", b"x", "cannot be returned as text"),
        ("TEXT/JavaScript", b"x", "plain\n\nx"),
        ('text/plain; CHARSET="Latin1"', b"\x80\xe9", "\n\n€é"),
        ("text/plain; charset=shift_jis", "日本".encode("shift_jis"), "\n\n日本"),
        ("text/plain; charset=rot13", b"x", "declared unknown charset rot13;"),
        ("text/plain; charset=\xff", b"x", "declared unknown charset \ufffd;"),
        ("text/html", b'<meta charset="latin1"><p>caf\xe9', "raw-html\n\ncafé"),
        ("text/html; charset=utf-8", b'<meta charset="latin1"><p>caf\xc3\xa9', "raw-html\n\ncafé"),
        ("text/html; charset=latin1", b"\xef\xbb\xbf<p>caf\xc3\xa9", "raw-html\n\ncafé"),
        ("text/plain", b"caf\xe9 au lait", "is not UTF-8 text (at byte 3); try a different URL"),
        ("application/pdf", b"%PDF-1.7 cut", "cannot be returned as text: PDF text extraction failed"),
        ("text/html", b"", "extraction: raw-html\n\n"),
    ],
)
def test_content_types_and_charsets(site, content_type, body, expected):
    assert expected in fetch(site.page("/", body, content_type))


def test_an_article_loses_its_menu_and_gets_absolute_links(site):
    page = f"<nav><a href=/>Menu</a></nav><article>{PARAGRAPH * 4}<p>See <a href=more>more</a>.</p></article>"
    url = site.page("/bread/rye", page.encode(), "text/html")
    article, whole = fetch(url), fetch(url, raw=True)
    assert "extraction: readability" in article and "Menu" not in article
    assert f"[more]({site.base}/bread/more)" in article
    assert "extraction: raw-html" in whole and "Menu" in whole


def test_a_download_takes_any_type_but_no_failure_and_no_endless_body(site):
    def get(url):
        return asyncio.run(download(url, WebSettings(allow=(site.base,))))

    got = get(site.page("/a.png", b"\x89PNG", "image/png"))
    assert (got.url, got.content_type, got.body) == (f"{site.base}/a.png", "image/png", b"\x89PNG")
    with pytest.raises(EffectError, match="answered HTTP 404"):
        get(site.page("/gone", status=404))
    with pytest.raises(EffectError, match="size cap"):
        get(site.page("/endless", itertools.repeat(b" " * 65536)))


def test_a_download_keeps_the_address_rules(site):
    with pytest.raises(EffectError, match="ip literal host not allowed") as refusal:
        asyncio.run(download(site.page("/"), WebSettings()))
    assert site.base in refusal.value.hint
    assert site.requests == []


def test_a_downloads_header_outranks_its_meta_once_it_is_saved(tmp_path):
    page = Download("https://a.test/", "text/html; charset=shift_jis", "<meta charset=latin1>東京".encode("shift_jis"))
    assert text_of(str(save(page, tmp_path)), tmp_path) == "東京"
