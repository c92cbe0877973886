"""The proxy's own errors, in the shape that the agent expects from its provider."""

from typing import Literal

from starlette.responses import JSONResponse

Vendor = Literal["anthropic", "google", "openai"]

_ANTHROPIC_TYPES = {403: "permission_error", 404: "not_found_error", 413: "request_too_large"}
_GOOGLE_STATUSES = {403: "PERMISSION_DENIED", 404: "NOT_FOUND"}


class ProxyError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def response(self, vendor: Vendor) -> JSONResponse:
        message, is_ours = f"sidecar: {self}", self.status >= 500
        if vendor == "anthropic":
            kind = _ANTHROPIC_TYPES.get(self.status, "api_error" if is_ours else "invalid_request_error")
            return JSONResponse({"type": "error", "error": {"type": kind, "message": message}}, self.status)
        if vendor == "google":
            kind = _GOOGLE_STATUSES.get(self.status, "UNAVAILABLE" if is_ours else "INVALID_ARGUMENT")
            return JSONResponse({"error": {"code": self.status, "message": message, "status": kind}}, self.status)
        kind = "server_error" if is_ours else "invalid_request_error"
        return JSONResponse({"error": {"message": message, "type": kind, "param": None, "code": None}}, self.status)
