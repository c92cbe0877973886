"""Settings from the environment, the session and two files.

A mistake in a file never stops a session: it is reported, and the file's last good settings stay in force.
Nothing is imported here, because `sidecar connect` needs `places` and must start quickly.
"""
