"""The connection to Temporal, and what is sent over it: values of any size, within its limit of 2 MB a payload."""

import asyncio
import logging
import zlib
from hashlib import sha256
from typing import Any, Self

from msgspec import Struct
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig

from promptforge.base.json import from_json, to_json
from promptforge.contract.errors import PromptError
from promptforge.jobs.identity import Uses
from promptforge.jobs.results import Line
from promptforge.jobs.temporal.judging import Checks
from promptforge.jobs.temporal.workflows import PieceWorkflow
from promptforge.journal.header import PackedSpec

_PIECE_BYTES = 250_000  # larger payloads fill the server's log with warnings
_WHOLE, _IN_PIECES = b"=", b"+"
_CONNECT_SECONDS = 15


class Order(Struct, forbid_unknown_fields=True):
    kind: str  # of job
    spec: PackedSpec
    uses: Uses | None  # what the submitter was told. None asks for that, and runs nothing
    spent: float = 0.0  # by the whole job, of the spec's `max_cost`
    allowance: float | None = None  # the most that the row may spend, unless it has all that is left
    checks: Checks | None = None


class Answer(Struct, forbid_unknown_fields=True):
    line: Line = {}
    uses: Uses = {}
    models: list[str] = []  # their names, in the answer to a question
    charged: float = 0.0  # against the bound, for this order
    is_final: bool = False  # Temporal keeps it, and gives it to whoever sends the same order
    refusal: Line | None = None  # an error that stops the whole job
    is_collected: bool = False  # it answers the order of an earlier command
    has_acted: bool = False  # so a worker that lacks its record must not start it again unasked


class Link:
    def __init__(self, client: Client, queue: str) -> None:
        self.client, self.queue = client, queue

    @classmethod
    async def connect(cls, address: str, queue: str) -> Self:
        """The namespace, TLS and the key are Temporal's own settings: `TEMPORAL_*` or its `temporal.toml`."""
        try:
            settings = ClientConfig.load_client_connect_config()
            settings["target_host"] = address
            connecting = Client.connect(**settings, runtime=_quiet_runtime())
            return cls(await asyncio.wait_for(connecting, _CONNECT_SECONDS), queue)
        except (RuntimeError, ValueError, TimeoutError) as error:
            hint = "start one with `temporal server start-dev`"
            message = f"cannot reach Temporal at {address}"
            raise PromptError("Temporal", message, detail=str(error)[:300] or "no answer", hint=hint) from None

    async def pack(self, value: Any) -> bytes:
        data = zlib.compress(to_json(value), 1)
        if len(data) <= _PIECE_BYTES:
            return _WHOLE + data
        ids = [await self._store(data[at : at + _PIECE_BYTES]) for at in range(0, len(data), _PIECE_BYTES)]
        return _IN_PIECES + to_json(ids)

    async def unpack(self, parcel: bytes) -> Any:
        data = parcel[1:]
        if parcel.startswith(_IN_PIECES):
            handles = [self.client.get_workflow_handle_for(PieceWorkflow.run, id) for id in from_json(data)]
            data = b"".join([await handle.result() for handle in handles])
        return from_json(zlib.decompress(data))

    async def set_once(self, name: str, value: bytes) -> bytes:
        """Gives the first value that anyone set under that name, for as long as the server retains it."""
        try:
            await self.client.start_workflow(
                PieceWorkflow.run,
                value,
                id=name,
                task_queue=self.queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            )
        except WorkflowAlreadyStartedError:
            return await self.client.get_workflow_handle_for(PieceWorkflow.run, name).result()
        return value

    async def _store(self, piece: bytes) -> str:
        handle = await self.client.start_workflow(
            PieceWorkflow.run,
            piece,
            id=f"{self.queue}-piece-{sha256(piece).hexdigest()[:32]}",
            task_queue=self.queue,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
        )
        return handle.id


def _quiet_runtime() -> Runtime:
    """The SDK's own would print each retry of each row, and on standard output."""
    errors_only = LoggingConfig("ERROR", LogForwardingConfig(logging.getLogger("temporalio")))
    return Runtime(telemetry=TelemetryConfig(logging=errors_only))
