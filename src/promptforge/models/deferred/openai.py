"""OpenAI's Batch API, as in its SDK 3.77 and its guide to batches."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from promptforge.models.client import encoded
from promptforge.models.deferred.api import Batch, BatchApi, Result, in_path, shaped
from promptforge.models.providers import Body
from promptforge.models.wire.reader import member

_LABEL = "promptforge_submission"
_ENDINGS = ("completed", "failed", "expired", "cancelled")
_NOT_RUN = {"batch_expired": Result("expired"), "batch_cancelled": Result("cancelled")}


class _File(Struct):
    id: str


class _Counts(Struct):
    total: int = 0
    completed: int = 0
    failed: int = 0


class _Errors(Struct):
    data: list[dict[str, Any]] | None = None


class _Batch(Struct):
    id: str
    created_at: float
    status: str
    input_file_id: str | None = None
    output_file_id: str | None = None
    error_file_id: str | None = None
    request_counts: _Counts | None = None
    errors: _Errors | None = None
    metadata: dict[str, str] | None = None


class _Response(Struct):
    status_code: int
    body: Any = None


class _Line(Struct):
    custom_id: str
    response: _Response | None = None
    error: Any = None


class OpenAiBatches(BatchApi):
    path, cursor = "/batches", "after"
    most_entries, most_bytes = 50_000, 199_000_000
    keeps_labels = True

    def entry(self, custom_id: str, body: Body) -> bytes:
        return encoded({"custom_id": custom_id, "method": "POST", "url": f"/v1{self._live_path()}", "body": body})

    async def prepare(self, label: str, entries: Sequence[bytes]) -> bytes:
        # No entry can hold the boundary with its line break, since JSON escapes those.
        head = (
            f'--{label}\r\nContent-Disposition: form-data; name="purpose"\r\n\r\nbatch\r\n'
            f'--{label}\r\nContent-Disposition: form-data; name="file"; filename="{label}.jsonl"\r\n'
            "Content-Type: application/jsonl\r\n\r\n"
        )
        form = b"%b%b\n\r\n--%b--\r\n" % (head.encode(), b"\n".join(entries), label.encode())
        file = shaped(await self._json("POST", "/files", form, f"multipart/form-data; boundary={label}"), _File)
        order = {"input_file_id": file.id, "endpoint": f"/v1{self._live_path()}", "completion_window": "24h"}
        return encoded(order | {"metadata": {_LABEL: label}})

    async def tidy(self, batch: Batch) -> None:
        if batch.input_file:
            await self._json("DELETE", f"/files/{in_path(batch.input_file)}")

    def _batch(self, data: Any) -> Batch:
        batch = shaped(data, _Batch)
        counts = batch.request_counts or _Counts()
        # It may be called completed a little before its files are named, and their replies are paid for.
        lacks_file = (counts.completed and not batch.output_file_id) or (
            counts.failed and batch.status == "completed" and not (batch.error_file_id or batch.output_file_id)
        )
        return Batch(
            id=batch.id,
            created=batch.created_at,
            size=counts.total,
            has_ended=batch.status in _ENDINGS and not (lacks_file and batch.status != "failed"),
            done=counts.completed + counts.failed,
            label=(batch.metadata or {}).get(_LABEL),
            result_paths=[
                f"/files/{in_path(file)}/content" for file in (batch.output_file_id, batch.error_file_id) if file
            ],
            rest=_rest_of(batch),
            input_file=batch.input_file_id,
        )

    def _result(self, line: Any) -> tuple[str, Result]:
        read = shaped(line, _Line)
        if read.response and read.response.status_code == 200:
            return read.custom_id, Result("reply", read.response.body)
        if read.response and not read.error:
            return read.custom_id, Result("error", read.response.body, read.response.status_code)
        return read.custom_id, _NOT_RUN.get(str(member(read.error, "code")), Result("error", read.error))


def _rest_of(batch: _Batch) -> Result:
    if batch.status != "failed":
        return _NOT_RUN.get(f"batch_{batch.status}", Result("missing"))
    error = batch.errors.data[0] if batch.errors and batch.errors.data else {}
    return Result("crowded" if error.get("code") == "token_limit_exceeded" else "error", error, 400)
