"""Signing in, against a loopback server that is both the MCP server and its authorization server."""

import base64
import hashlib
import json
import stat
import threading
import urllib.request
import webbrowser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode

import pytest
from support.prompts import cli, prompt, run_json


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, (path, _, query) = self.server, self.path.partition("?")
        if path.startswith("/.well-known/oauth-protected-resource"):
            self.reply(200, {"resource": f"{site.base}/mcp", "authorization_servers": [site.base]})
        elif path == "/.well-known/oauth-authorization-server":
            endpoints = {
                f"{name}_endpoint": f"{site.base}/{name}" for name in ("authorization", "token", "registration")
            }
            if site.secret:
                del endpoints["registration_endpoint"]
            supported = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            self.reply(200, {"issuer": site.base, **endpoints, **supported})
        elif path == "/authorization":
            asked = dict(parse_qsl(query))
            site.scopes = asked.get("scope", "").split()
            site.challenge = asked["code_challenge"]
            verdict = {"code": "the-code"} if site.agrees else {"error": "access_denied"}
            self.reply(302, {}, Location=f"{asked['redirect_uri']}?{urlencode({**verdict, 'state': asked['state']})}")
        else:
            self.reply(405, {})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/registration":
            self.reply(201, json.loads(body) | {"client_id": "client", "token_endpoint_auth_method": "none"})
        elif self.path == "/token":
            self.grant(dict(parse_qsl(body)))
        elif self.headers["Authorization"] != f"Bearer {self.server.token}":
            self.reply(401, {"error": "invalid_token"}, **{"WWW-Authenticate": "Bearer"})
        elif "tools/call" in body and (lacking := sorted(self.server.needs - set(self.server.scopes))):
            self.reply(403, {}, **{"WWW-Authenticate": f'Bearer error="insufficient_scope", scope="{lacking[0]}"'})
        else:
            self.answer(json.loads(body))

    def grant(self, form):
        site = self.server
        proof = base64.urlsafe_b64encode(hashlib.sha256(form.get("code_verifier", "").encode()).digest()).rstrip(b"=")
        if proof.decode() != site.challenge and form.get("refresh_token") != "refresh":
            return self.reply(400, {"error": "invalid_grant"})
        if form.get("client_secret") != site.secret:
            return self.reply(401, {"error": "invalid_client"})
        site.grants.append(form["grant_type"])
        site.token = f"access-token-{len(site.grants)}"
        return self.reply(200, {"access_token": site.token, "token_type": "Bearer", "refresh_token": "refresh"})

    def answer(self, request):
        about = {"name": "site", "version": "1"}
        result = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about},
            "tools/list": {"tools": [{"name": "who"}]},
            "tools/call": {"content": [{"type": "text", "text": f"{self.server.text} {self.server.token}"}]},
        }.get(request["method"])
        outcome = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
        self.reply(200 if "id" in request else 202, {"jsonrpc": "2.0", "id": request.get("id"), **outcome})

    def reply(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def site(tmp_path, private_home, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(webbrowser, "open", lambda url: urllib.request.build_opener().open(url).close())
    (tmp_path / "p.md").write_text(prompt("return tools.call('acme/x/who')", front="plugins: [acme/x]"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        site.base = f"http://127.0.0.1:{site.server_port}"
        site.token, site.grants, site.agrees, site.text = "none yet", [], True, "you \ud83d are"
        site.needs, site.scopes, site.secret = set(), [], None
        config = f'[limits]\nresponse_bytes = 1000\n[plugins."acme/x"]\nurl = "{site.base}/mcp"\ntrusted = true\n'
        (private_home / "config.toml").write_text(config)
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.shutdown()


def failure():
    return json.dumps(run_json("p.md")["error"])


def test_runs_use_and_refresh_the_tokens_that_login_stored(site, private_home):
    assert "HTTP 401" in (refusal := failure()) and "promptforge login acme/x" in refusal
    assert cli("login", "acme/x").exit_code == 0
    assert run_json("p.md")["result"] == "you \ufffd are ***"
    site.token = "it has expired"
    assert run_json("p.md")["ok"]
    assert site.grants == ["authorization_code", "refresh_token"]
    stored = [private_home / "oauth", *(private_home / "oauth").iterdir()]
    assert [stat.S_IMODE(path.stat().st_mode) for path in stored] == [0o700, 0o600]

    site.text = "x" * 5000
    assert "a message of over 4000 bytes" in failure()
    assert cli("login", "acme/x", "--forget").exit_code == 0
    assert "promptforge login acme/x" in failure()


def test_signing_in_again_gains_the_scopes_that_tools_ask_for(site):
    site.needs = {"read", "write"}
    for scope in ("read", "write"):
        assert cli("login", "acme/x").exit_code == 0
        assert f"needs the scope `{scope}`" in (refusal := failure()) and "promptforge login acme/x" in refusal
    assert cli("login", "acme/x").exit_code == 0
    assert run_json("p.md")["ok"] and site.scopes == ["read", "write"]


def test_a_client_that_was_registered_beforehand(site, private_home, monkeypatch):
    site.secret, config = "made-up-0123456789", private_home / "config.toml"
    assert f'issuer = "{site.base}"' in cli("login", "acme/x").stderr
    without_issuer = config.read_text() + 'client_id = "ours"\nclient_secret_env = "ACME_CLIENT"\n'
    config.write_text(without_issuer)
    assert "needs `issuer`" in cli("login", "acme/x").stderr
    config.write_text(f'{without_issuer}issuer = "{site.base}"\n')
    assert "ACME_CLIENT holds no secret" in cli("login", "acme/x").stderr and "ACME_CLIENT holds" in failure()
    monkeypatch.setenv("ACME_CLIENT", site.secret)
    assert cli("login", "acme/x").exit_code == 0
    site.token = "it has expired"
    assert run_json("p.md")["ok"] and site.grants == ["authorization_code", "refresh_token"]
    assert not any(site.secret.encode() in path.read_bytes() for path in (private_home / "oauth").iterdir())

    config.write_text(f'{without_issuer}issuer = "{site.base}/another"\n')
    assert cli("login", "acme/x").exit_code == 1 and len(site.grants) == 2


def test_a_sign_in_that_fails_says_why(site):
    site.agrees = False
    declined, unknown = cli("login", "acme/x"), cli("login", "acme/y")
    assert (declined.exit_code, unknown.exit_code, site.grants) == (1, 2, [])
    assert "cannot sign in" in declined.stderr and "did you mean `acme/x`" in unknown.stderr


def test_a_configured_key_that_is_refused_is_not_a_call_to_sign_in(site, private_home):
    with (private_home / "config.toml").open("a") as config:
        config.write('headers = {authorization = "Bearer wrong"}')
    assert "HTTP 401" in (refusal := failure()) and "check the key" in refusal
