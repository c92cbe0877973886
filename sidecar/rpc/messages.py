"""Turns the body of a frame into a typed message, or into the fault to answer it with. No I/O and no state."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import msgspec
from lsprotocol import types
from msgspec import UNSET, Raw, Struct, UnsetType, inspect
from pygls.exceptions import JsonRpcInvalidRequest, JsonRpcParseError

from sidecar.errors import Refusal
from sidecar.process.address import ATTACH
from sidecar.rpc import lsp
from sidecar.unicode import well_formed
from sidecar_protocol.common import Wire
from sidecar_protocol.errors import CODES, Reason
from sidecar_protocol.methods import COMMANDS, REQUESTS
from sidecar_protocol.options import Options
from sidecar_protocol.sessions import OpenParams

Id = int | float | str
Value = TypeVar("Value")

MAX_DEPTH = 200
EDGE_BYTES = 1024
"""How much of each end of an unreadable message is searched for its id."""

_MAX_BATCH_REPLIES = 1000
_NO_PARAMS = Raw(b"{}")
_NULL = Raw(b"null")

log = logging.getLogger(__name__)


class Fault(Refusal):
    """A message that no handler sees. It gets one error reply for each of `ids`, or else one with a null id."""

    def __init__(
        self, message: str, *, reason: Reason = "invalidParams", code: int | None = None, ids: tuple[Id, ...] = ()
    ) -> None:
        super().__init__(reason, message)
        self.code = code or CODES[reason]
        self.ids = ids


class Request(NamedTuple):
    """A call by the client. Wrong `params` are a `Fault`, to be reported once the method is known to be allowed."""

    id: Id
    method: str
    params: Any
    raw_params: Raw


class Notification(NamedTuple):
    method: str
    raw_params: Raw


class Response(NamedTuple):
    id: Id | None
    result: Raw
    error: Any


Message = Request | Notification | Response | Fault


class AttachParams(Wire, frozen=True):
    """What `sidecar connect` says first. Every version must be able to read it."""

    version: str
    environment: dict[str, str]
    home: str | None = None


class _Envelope(Struct):
    jsonrpc: Any = None
    id: Any = UNSET
    method: Any = UNSET
    params: Raw = _NO_PARAMS
    result: Raw | UnsetType = UNSET
    error: Any = UNSET


_ENVELOPE: msgspec.json.Decoder[_Envelope | list[Raw]] = msgspec.json.Decoder(_Envelope | list[Raw])
_PARAMS: dict[str, type[Wire]] = {method: signature.params for method, signature in REQUESTS.items()} | {
    ATTACH: AttachParams,
    types.INITIALIZE: lsp.InitializeParams,
    types.WORKSPACE_EXECUTE_COMMAND: lsp.CommandParams,
    types.WORKSPACE_TEXT_DOCUMENT_CONTENT: lsp.DocumentParams,
}


def parse(body: bytes) -> Message:
    """Decodes and checks one message. It never raises, since the client waits for a reply."""
    try:
        with suppress(RecursionError):
            message = _decode_message(body)
            if not is_too_deep(body):
                return message
    except Exception:  # Out of memory, say.
        log.exception("A frame of %d bytes could not be parsed", len(body))
        return Fault("The message could not be read.", reason="internalError", ids=salvage_id(body, body))
    return Fault(f"The JSON is nested more than {MAX_DEPTH} deep.", reason="limitExceeded", ids=salvage_id(body, body))


def _decode_message(body: bytes) -> Message:
    try:
        envelope = _ENVELOPE.decode(well_formed(body))
    except msgspec.ValidationError as error:
        return invalid_request(f"Not a JSON-RPC message: {error}.", salvage_id(body, body))
    except msgspec.DecodeError as error:
        return Fault(f"{error}.", code=JsonRpcParseError.CODE, ids=salvage_id(body, body))
    if isinstance(envelope, list):
        return invalid_request("LSP has no batches. Send each request in a frame of its own.", _batch_ids(envelope))
    ids = _usable_id(envelope)
    if envelope.method is UNSET and (envelope.result is not UNSET or envelope.error is not UNSET):
        result = envelope.result if isinstance(envelope.result, Raw) else _NULL
        return Response(ids[0] if ids else None, result, None if envelope.error is UNSET else envelope.error)
    if envelope.jsonrpc != "2.0":
        return invalid_request('`jsonrpc` must be "2.0".', ids)
    if not isinstance(envelope.method, str):
        return invalid_request("`method` must be a string.", ids)
    if envelope.id is UNSET:
        return Notification(envelope.method, envelope.params)
    if not ids:
        return invalid_request("`id` must be a number or a string.")
    return Request(ids[0], *_decode_call(envelope.method, envelope.params), envelope.params)


def _decode_call(method: str, raw: Raw) -> tuple[str, Wire | Fault | None]:
    """Returns the method and its typed params. An LSP command becomes the method that it stands for."""
    if method not in _PARAMS:
        return method, None
    try:
        params = decode(_NO_PARAMS if raw == _NULL else raw, _PARAMS[method])
    except msgspec.DecodeError as error:
        return method, Fault(f"Invalid params for {method}: {str(error)[:500]}.")
    if not isinstance(params, lsp.CommandParams):
        return method, params
    if params.command not in COMMANDS:
        return method, Fault(f"Unknown command {params.command[:100]!r}. The commands are {', '.join(COMMANDS)}.")
    return _decode_call(COMMANDS[params.command], params.arguments[0] if params.arguments else _NO_PARAMS)


def invalid_request(message: str, ids: tuple[Id, ...] = ()) -> Fault:
    return Fault(message, code=JsonRpcInvalidRequest.CODE, ids=ids)


# Ids

_ID = rb'"id"\s*+:\s*+(-?\d++|"(?:[^"\\]|\\.)*")\s*+'
_SCALAR_MEMBER = rb'\s*+"\w++"\s*+:\s*+(?:"(?:[^"\\]|\\.)*"|[\w.+-]++)\s*+'
_LEADING_ID = re.compile(rb"\s*+\{(?:%b,)*?\s*+%b(?:[,}]|$)" % (_SCALAR_MEMBER, _ID))
_TRAILING_ID = re.compile(rb"%b(?:,%b)*\}\s*+$" % (_ID, _SCALAR_MEMBER))


def salvage_id(start: bytes | bytearray, end: bytes) -> tuple[Id, ...]:
    """Finds the id of a message that cannot be decoded. Only `params` is long, so the id is near one of the ends."""
    if found := _LEADING_ID.match(start[:EDGE_BYTES]) or _TRAILING_ID.search(end[-EDGE_BYTES:]):
        with suppress(msgspec.DecodeError, UnicodeError):
            return (msgspec.json.decode(found[1]),)
    return ()


def _usable_id(envelope: _Envelope) -> tuple[Id, ...]:
    return (envelope.id,) if type(envelope.id) in (int, str, float) else ()


def _batch_ids(batch: list[Raw]) -> tuple[Id, ...]:
    ids: list[Id] = []
    for element in batch[:_MAX_BATCH_REPLIES]:
        with suppress(msgspec.DecodeError):
            ids += _usable_id(msgspec.json.decode(element, type=_Envelope))
    return tuple(ids)


# Depth

_BRACKETS_TO_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # +1 and -1 as signed bytes
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


def is_too_deep(text: bytes) -> bool:
    """Tells whether JSON text nests deeper than `MAX_DEPTH`, by its brackets outside strings. msgspec has no limit."""
    unescaped = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")  # Now every quote starts or ends a string.
    marks = unescaped.translate(_BRACKETS_TO_STEPS, _NOT_STRUCTURE)
    steps = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    return max(accumulate(memoryview(steps).cast("b"), initial=0)) > MAX_DEPTH


# Params and results

_shape_of: Callable[[Any], inspect.Type] = cache(inspect.type_info)
_TABLE_OPTIONS = {field.encode_name for field in msgspec.structs.fields(Options) if field.default_factory is dict}


def decode(raw: Raw, kind: type[Value]) -> Value:
    """Decodes params or a result, or raises `msgspec.DecodeError`. `[]` may stand for `{}`: Lua has one empty table."""
    try:
        value = msgspec.json.decode(raw, type=kind)
    except msgspec.ValidationError as error:
        if "got `array`" not in str(error):
            raise
        value = msgspec.json.decode(_with_objects(raw, _shape_of(kind)), type=kind)
    if isinstance(value, OpenParams) and value.options:  # Untyped on the wire, since any subset may be given.
        value.options.update({name: {} for name in _TABLE_OPTIONS if value.options.get(name) == []})
    return value


def _with_objects(raw: Raw, shape: inspect.Type) -> Raw:
    """Puts `{}` for each `[]` where `shape` has an object. The host's own JSON is copied as it is."""
    shapes = shape.types if isinstance(shape, inspect.UnionType) else (shape,)
    opener = bytes(memoryview(raw)[:1])
    for each in shapes:
        mended: Any
        if opener == b"[" and isinstance(each, inspect.StructType | inspect.DictType):
            return raw if bytes(raw)[1:-1].strip() else Raw(b"{}")
        if opener == b"{" and isinstance(each, inspect.StructType):
            fields = {field.encode_name: field.type for field in each.fields}
            members = msgspec.json.decode(raw, type=dict[str, Raw])
            mended = {name: _with_objects(members[name], fields[name]) for name in members if name in fields}
        elif opener == b"[" and isinstance(each, inspect.ListType | inspect.VarTupleType):
            mended = [_with_objects(item, each.item_type) for item in msgspec.json.decode(raw, type=list[Raw])]
        else:
            continue
        return Raw(msgspec.json.encode(mended))
    return raw
