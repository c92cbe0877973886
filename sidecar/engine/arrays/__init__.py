"""Keeps a session in step with a host that sends its whole array of messages in each request."""
