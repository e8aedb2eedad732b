"""Gets a cloud's short-lived credentials from its vendor's own library, and keeps them fresh.

Those libraries know everywhere that their users keep credentials. They block, so they only ever run in a thread.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC
from typing import Any, Protocol

from promptforge.base.threads import in_thread
from promptforge.contract.errors import install_hint
from promptforge.models.failures import NoKey

Headers = dict[str, str]

_FETCH_SECONDS = 120.0
_SECONDS_BETWEEN_RENEWALS = 60.0  # a refusal that new credentials do not cure must not be tried for ever

# A token is given up this long before it ends. azure-identity hands out a new one from five minutes before.
_MARGIN_SECONDS = 120
# botocore renews credentials at least ten minutes before they end, provided that it is asked.
_AWS_RECHECK_SECONDS = 60
_SILENCE = logging.NullHandler()


@dataclass(frozen=True, slots=True, repr=False)
class Grant:
    """Credentials, as they were when they were fetched."""

    authorize: Callable[[str, Headers, bytes], Headers]  # from a request's URL, headers and body to more headers
    secrets: tuple[str, ...]
    good_until: float  # Unix time


class Vendor(Protocol):
    """One vendor's way of finding credentials."""

    @property
    def name(self) -> str: ...

    @property
    def extra(self) -> str: ...

    @property
    def how_to_sign_in(self) -> str: ...

    def fetch(self, from_scratch: bool) -> Grant:
        """Blocks. With `from_scratch` it looks for the user's credentials again, and trusts nothing that it kept."""


class Credentials:
    """One vendor's current grant. All the calls that need a new one wait for a single fetch."""

    def __init__(self, vendor: Vendor) -> None:
        self.vendor = vendor
        self.renewals = 0
        self._grant: Grant | None = None
        self._fetching: asyncio.Task[Grant | NoKey] | None = None
        self._has_worked = False
        self._next_renewal = 0.0

    async def current(self) -> Grant:
        """Raises `NoKey`."""
        if self._grant and time.time() < self._grant.good_until:
            return self._grant
        self._fetching = self._fetching or asyncio.create_task(self._fetch())
        outcome = await asyncio.shield(self._fetching)  # one cancelled call must not fail the others
        if isinstance(outcome, NoKey):
            raise outcome
        return outcome

    def renew_after_refusal(self, renewals_when_sent: int) -> bool:
        """Whether a refused request is worth sending again. Credentials can be revoked, or replaced on disk."""
        if renewals_when_sent == self.renewals and time.monotonic() >= self._next_renewal:
            self._grant = None
            self._next_renewal = time.monotonic() + _SECONDS_BETWEEN_RENEWALS
            self.renewals += 1
        return renewals_when_sent < self.renewals

    async def _fetch(self) -> Grant | NoKey:
        try:
            async with asyncio.timeout(_FETCH_SECONDS):
                self._grant = await in_thread(self.vendor.fetch, self._grant is None)
            self._has_worked = True
            return self._grant
        except Exception as error:  # each library raises many kinds
            self._grant = None
            return self._failure(error)
        finally:
            self._fetching = None

    def _failure(self, error: Exception) -> NoKey:
        vendor = self.vendor
        if isinstance(error, ImportError):
            return NoKey(f"the library for {vendor.name} credentials is not installed", hint=install_hint(vendor.extra))
        # Only the error's kind is shown, since its text can quote a token or a private key.
        failure = NoKey(f"could not get {vendor.name} credentials", type(error).__name__, hint=vendor.how_to_sign_in)
        failure.transient = self._has_worked  # a hitch at the token server should not end a long run
        return failure


class Entra:
    name = "Microsoft Entra"
    extra = "azure"
    how_to_sign_in = "set AZURE_OPENAI_API_KEY, or run `az login`; `az account get-access-token` tests a sign-in"

    def __init__(self, scope: str) -> None:
        self._scope = scope
        # With no handler, Python would print these libraries' warnings, which quote the token server's answers.
        for library in ("azure.identity", "msal"):
            logging.getLogger(library).addHandler(_SILENCE)
        self._credential: Any = None

    def fetch(self, from_scratch: bool) -> Grant:
        from azure.identity import DefaultAzureCredential

        if from_scratch:
            self._credential = DefaultAzureCredential()
        token = self._credential.get_token(self._scope)
        headers = {"Authorization": f"Bearer {token.token}"}
        return Grant(lambda *_: headers, (token.token,), token.expires_on - _MARGIN_SECONDS)


class Google:
    name = "Google Cloud"
    extra = "vertex"
    how_to_sign_in = (
        "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS; "
        "`gcloud auth application-default print-access-token` tests a sign-in"
    )

    def __init__(self) -> None:
        self._credentials: Any = None

    def fetch(self, from_scratch: bool) -> Grant:
        import google.auth
        from google.auth.transport.requests import Request

        if from_scratch:
            self._credentials, _ = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])
        credentials = self._credentials
        credentials.refresh(Request())
        headers: Headers = {}
        credentials.apply(headers)  # the token, and the project whose quota it uses
        ends = credentials.expiry.replace(tzinfo=UTC).timestamp() if credentials.expiry else float("inf")
        return Grant(lambda *_: headers, (credentials.token,), ends - _MARGIN_SECONDS)


class Aws:
    name = "AWS"
    extra = "bedrock"
    how_to_sign_in = (
        "set AWS_BEARER_TOKEN_BEDROCK or AWS_PROFILE, or run `aws sso login`; "
        "`aws sts get-caller-identity` tests a sign-in"
    )

    def __init__(self, region: str) -> None:
        self._region = region
        self._credentials: Any = None

    def fetch(self, from_scratch: bool) -> Grant:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import NoCredentialsError
        from botocore.session import Session

        if from_scratch:
            session = Session()
            session.set_config_variable("region", self._region)  # for a role that it has to assume
            self._credentials = session.get_credentials()
        if self._credentials is None:
            raise NoCredentialsError
        frozen = self._credentials.get_frozen_credentials()
        signer = SigV4Auth(frozen, "bedrock", self._region)

        def sign(url: str, headers: Headers, body: bytes) -> Headers:
            # A proxy may change the other headers, which would spoil a signature that covered them.
            signed = {name: value for name, value in headers.items() if name.lower().startswith("x-amz")}
            request = AWSRequest("POST", url, signed, body)
            signer.add_auth(request)
            return dict(request.headers)

        secrets = tuple(filter(None, (frozen.access_key, frozen.secret_key, frozen.token)))
        return Grant(sign, secrets, time.time() + _AWS_RECHECK_SECONDS)
