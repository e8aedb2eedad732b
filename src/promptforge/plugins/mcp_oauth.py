"""Signing in to an MCP server with OAuth. The SDK runs the flow, and stores and refreshes the tokens.

Only `sign_in` opens a browser. A run uses the stored tokens, so it never waits for a person who is not there.
"""

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from mcp.client.oauth import (
    Challenge,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    authorize_in_browser,
)

from promptforge.base.atomic import replace_file
from promptforge.base.folders import data_folder, make_private_folder
from promptforge.base.json import from_json, to_json
from promptforge.base.text import printable
from promptforge.config.settings import PluginSpec
from promptforge.contract.errors import PromptError

_USUAL_REDIRECT = "http://127.0.0.1:0/callback"  # 0 stands for any free port


def stored_auth(spec: PluginSpec) -> UserAuth | None:
    """None if the user has never signed in to any server."""
    return _auth(spec) if _token_folder().is_dir() else None


def remember_scopes(challenge: Challenge) -> None:
    """Keeps what the server said that a request lacks, with what it said before, for the next sign-in to ask for."""
    earlier = _remembered(challenge.server_url)
    scopes = dict.fromkeys([*(earlier.scopes if earlier else ()), *challenge.scopes])
    with suppress(OSError):  # the refusal is what the user has to hear of
        replace_file(_scopes_file(challenge.server_url), to_json(challenge.params | {"scope": " ".join(scopes)}))


async def sign_in(spec: PluginSpec, open_url: Callable[[str], Awaitable[object]]) -> None:
    """Waits while the user agrees on the page that `open_url` is given."""
    make_private_folder(_token_folder())
    try:
        auth = _auth(spec)
        challenge = _remembered(auth.server_url)
        _scopes_file(auth.server_url).unlink(missing_ok=True)  # a scope that cannot be had must not bar every sign-in
        await authorize_in_browser(auth, challenge, open_url=open_url)
    except PreRegistrationRequiredError as error:
        message = "cannot sign in: the server takes only applications that were registered with it beforehand"
        hint = f'register one, and configure its `client_id` with `issuer = "{printable(error.issuer)}"`'
        raise PromptError("Input", message, hint=hint) from None
    except OAuthError as error:
        raise _failure("sign in", error) from None


async def sign_out(spec: PluginSpec) -> None:
    """Deletes the tokens, and asks the server to revoke them."""
    try:
        if auth := stored_auth(spec):
            _scopes_file(auth.server_url).unlink(missing_ok=True)
            await auth.delete_tokens()
    except OAuthError as error:
        raise _failure("sign out", error) from None


def _failure(action: str, error: OAuthError) -> PromptError:
    detail = printable(error.description) if error.description else None
    return PromptError("Input", f"cannot {action}: {error}", detail=detail)


def _token_folder() -> Path:
    return data_folder() / "oauth"


def _scopes_file(url: str) -> Path:
    return _token_folder() / f"scopes-{sha256(url.encode()).hexdigest()[:32]}.json"


def _remembered(url: str) -> Challenge | None:
    try:
        return Challenge(server_url=url, params=from_json(_scopes_file(url).read_bytes()))
    except (OSError, ValueError):
        return None


def _auth(spec: PluginSpec) -> UserAuth:
    assert spec.url
    store = FileOAuthStore(_token_folder(), encryption_key=None)
    settings = {spec.url: _registered_client(spec)} if spec.client_id else None
    return OAuthApp("promptforge-py", store=store, server_settings=settings).auth(spec.url, user_id="local")


def _registered_client(spec: PluginSpec) -> ServerSettings:
    """Its secret goes only to the configured issuer, whichever one the MCP server names."""
    assert spec.client_id and spec.issuer
    secret = os.environ.get(spec.client_secret_env or "", "").strip() or None
    if spec.client_secret_env and not secret:
        raise OAuthError(f"the environment variable {spec.client_secret_env} holds no secret")
    try:
        client = RegisteredClient(issuer=spec.issuer, client_id=spec.client_id, client_secret=secret)
        redirect_uri = spec.redirect_uri or _USUAL_REDIRECT
        # With one issuer there is no other whose code could be taken for its own, so one address will do.
        return ServerSettings(client=client, redirect_uri=redirect_uri, allow_fixed_redirect_uri=True)
    except ValueError as error:
        raise OAuthError(str(error)) from None
