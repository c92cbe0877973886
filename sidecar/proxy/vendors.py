"""Tells whose API a request is written for, which decides its default upstream and the shape of our errors."""

import re

from starlette.requests import Request

from sidecar.proxy.errors import Vendor
from sidecar.proxy.requests import endpoint_of

OWN_APIS: dict[Vendor, str] = {
    "anthropic": "https://api.anthropic.com",
    "google": "https://generativelanguage.googleapis.com",
    "openai": "https://api.openai.com",
}
_GOOGLE_VERSION = re.compile(r"/v1(?:alpha|beta)1?/")


def vendor_of(request: Request) -> Vendor:
    """By the path and, where that does not tell, by how the key is sent."""
    endpoint = endpoint_of(request.scope["path"])
    if _GOOGLE_VERSION.search(request.scope["path"]) or (endpoint and endpoint.dialect == "gemini"):
        return "google"
    if endpoint:
        return "anthropic" if endpoint.dialect == "anthropic" else "openai"
    if "x-goog-api-key" in request.headers or "key" in request.query_params:
        return "google"
    return "openai" if {"anthropic-version", "x-api-key"}.isdisjoint(request.headers) else "anthropic"
