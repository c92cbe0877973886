"""What the log knows about how the request came to be. It reads the log as a stream, and changes nothing."""
