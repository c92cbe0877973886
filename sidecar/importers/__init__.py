"""Reads a conversation from a file that some other program wrote, and brings a session up to date with it.

Only `sync` talks to the daemon, as a client. A file is read and checked to its end, into a spool on disk, before any of
it is sent: memory holds one record at a time, and a fault on the last line costs nobody half a session.
"""
