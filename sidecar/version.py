"""A constant, since reading the installed metadata would slow the start of `sidecar connect`."""

VERSION = "0.2.0"
