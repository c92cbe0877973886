"""A constant, since reading the installed metadata would slow the start of `sidecar connect`."""

VERSION = "0.1.0"
