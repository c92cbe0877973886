"""Reads a conversation from a file that some other program wrote.

Nothing here talks to the daemon. A file is read and checked to its end, into a spool on disk, before any of it is
sent: memory holds one record at a time, and a fault on the last line costs nobody half a session.
"""
