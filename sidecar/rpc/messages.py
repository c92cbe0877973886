"""Turns the body of a frame into a typed message. No I/O and no state, so any thread may do it."""

from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from lsprotocol import types
from msgspec import UNSET, Raw, Struct, UnsetType
from msgspec.structs import replace
from pygls.exceptions import JsonRpcInvalidRequest, JsonRpcParseError

from sidecar.json_text import PIECE_BYTES, Outline, is_long
from sidecar.process.address import ATTACH
from sidecar.rpc import lsp, params
from sidecar.rpc.depth import MAX_DEPTH, is_too_deep
from sidecar.rpc.faults import EDGE_BYTES, Fault, Id, salvage_id
from sidecar.unicode import well_formed
from sidecar_protocol.common import Wire
from sidecar_protocol.context import PrepareParams
from sidecar_protocol.methods import COMMANDS, REQUESTS
from sidecar_protocol.sessions import AppendParams

_MAX_BATCH_REPLIES = 1000
_APPEND = b"append"
_NO_PARAMS = Raw(b"{}")
_NULL = Raw(b"null")


class AttachParams(Wire, frozen=True):
    """What `sidecar connect` says first. Every version must be able to read it."""

    version: str
    environment: dict[str, str]


_PARAMS: dict[str, type[Wire]] = {method: signature.params for method, signature in REQUESTS.items()} | {
    ATTACH: AttachParams,
    types.INITIALIZE: lsp.InitializeParams,
    types.WORKSPACE_EXECUTE_COMMAND: lsp.CommandParams,
    types.WORKSPACE_TEXT_DOCUMENT_CONTENT: lsp.DocumentParams,
}


class Request(NamedTuple):
    """`params` is a `Fault` if they are wrong, to be reported once the method is known to be allowed.

    For a long append, `raw_params` has the messages in outline only. `size` is the bytes that the request holds.
    """

    id: Id
    method: str
    params: Any
    raw_params: Raw
    size: int


class Notification(NamedTuple):
    method: str
    raw_params: Raw


class Response(NamedTuple):
    id: Id | None
    result: Raw
    error: Any


Message = Request | Notification | Response | Fault


class _Envelope(Struct):
    jsonrpc: Any = None
    id: Any = UNSET
    method: Any = UNSET
    params: Raw = _NO_PARAMS
    result: Raw | UnsetType = UNSET
    error: Any = UNSET


_decoder: msgspec.json.Decoder[_Envelope | list[Raw]] = msgspec.json.Decoder(_Envelope | list[Raw])


def parse(body: bytes | bytearray, piece_bytes: int = PIECE_BYTES) -> Message:
    return (is_long(body, piece_bytes) and _long_append(body, piece_bytes)) or _parse_whole(body)


def _long_append(body: bytes | bytearray, piece_bytes: int) -> Request | None:
    """Parses it in outline, so that no one call reads a huge message. None if that is not all there is to it."""
    if _APPEND not in body[:EDGE_BYTES] + body[-EDGE_BYTES:]:
        return None
    outline = Outline(body, piece_bytes)
    match _parse_whole(outline.text):
        case Request(params=AppendParams() as append) as request:
            if outline.has_all_marks_in(append.messages) and outline.is_sound():
                whole = replace(append, messages=list(map(outline.whole_text, append.messages)))
                return request._replace(params=whole, size=len(body))
    return None


def _parse_whole(body: bytes | bytearray) -> Message:
    with suppress(RecursionError):
        message = _decode(body)
        if not is_too_deep(body, _bulk_of(message)):
            return message
    return Fault(f"The JSON is nested more than {MAX_DEPTH} deep.", reason="limitExceeded", ids=salvage_id(body, body))


def _bulk_of(message: Message) -> list[Raw]:
    match message:
        case Request(params=AppendParams(messages=messages)):
            return messages
        case Request(params=PrepareParams(messages=messages, system=system, tools=tools)):
            return [*(messages or ()), *(each for each in (system, tools) if isinstance(each, Raw))]
    return []


def _decode(body: bytes | bytearray) -> Message:
    try:
        envelope = _envelope_of(body)
    except msgspec.ValidationError as error:
        return _invalid(f"Not a JSON-RPC message: {error}.", salvage_id(body, body))
    except msgspec.DecodeError as error:
        return Fault(f"{error}.", code=JsonRpcParseError.CODE, ids=salvage_id(body, body))
    if isinstance(envelope, list):
        return _invalid("LSP has no batches. Send each request in a frame of its own.", _batch_ids(envelope))
    return _classify(envelope)


def _envelope_of(body: bytes | bytearray) -> _Envelope | list[Raw]:
    return _decoder.decode(well_formed(body))


def _classify(envelope: _Envelope) -> Message:
    ids = _usable_id(envelope)
    if envelope.method is UNSET and (envelope.result is not UNSET or envelope.error is not UNSET):
        result = envelope.result if isinstance(envelope.result, Raw) else _NULL
        return Response(ids[0] if ids else None, result, None if envelope.error is UNSET else envelope.error)
    if envelope.jsonrpc != "2.0":
        return _invalid('`jsonrpc` must be "2.0".', ids)
    if not isinstance(envelope.method, str):
        return _invalid("`method` must be a string.", ids)
    if envelope.id is UNSET:
        return Notification(envelope.method, envelope.params)
    if not ids:
        return _invalid("`id` must be a number or a string.", ids)
    method, value = envelope.method, _decode_params(envelope.method, envelope.params)
    if isinstance(value, lsp.CommandParams):
        if value.command in COMMANDS:
            method = COMMANDS[value.command]
            value = _decode_params(method, value.arguments[0] if value.arguments else _NO_PARAMS)
        else:
            value = Fault(f"Unknown command {value.command[:100]!r}. The commands are {', '.join(COMMANDS)}.")
    return Request(ids[0], method, value, envelope.params, len(envelope.params))


def _decode_params(method: str, raw: Raw) -> Wire | Fault | None:
    if method not in _PARAMS:
        return None
    try:
        return params.decode(_NO_PARAMS if raw == _NULL else raw, _PARAMS[method])
    except msgspec.DecodeError as error:
        return Fault(f"Invalid params for {method}: {str(error)[:500]}.")


def _usable_id(envelope: _Envelope) -> tuple[Id, ...]:
    return (envelope.id,) if type(envelope.id) in (int, str, float) else ()


def _batch_ids(batch: list[Raw]) -> tuple[Id, ...]:
    ids: list[Id] = []
    for element in batch[:_MAX_BATCH_REPLIES]:
        with suppress(msgspec.DecodeError):
            ids += _usable_id(msgspec.json.decode(element, type=_Envelope))
    return tuple(ids)


def _invalid(message: str, ids: tuple[Id, ...]) -> Fault:
    return Fault(message, code=JsonRpcInvalidRequest.CODE, ids=ids)
