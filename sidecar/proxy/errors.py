"""The proxy's own errors, in the shape that the agent expects from its provider."""

from starlette.responses import JSONResponse

_ANTHROPIC_TYPES = {403: "permission_error", 404: "not_found_error", 413: "request_too_large"}


class ProxyError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def response(self, *, is_anthropic: bool) -> JSONResponse:
        message, is_ours = f"sidecar: {self}", self.status >= 500
        if is_anthropic:
            kind = _ANTHROPIC_TYPES.get(self.status, "api_error" if is_ours else "invalid_request_error")
            return JSONResponse({"type": "error", "error": {"type": kind, "message": message}}, self.status)
        kind = "server_error" if is_ours else "invalid_request_error"
        return JSONResponse({"error": {"message": message, "type": kind, "param": None, "code": None}}, self.status)
