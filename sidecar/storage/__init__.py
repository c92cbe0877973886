"""Sessions on disk.

The log is the truth: a change is on disk, whole, before it is acknowledged, and every other file can be made again
from the log. No policy runs here, so reading a session back cannot change its requests.
"""
