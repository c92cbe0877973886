"""Has a model write the summary that `sidecar.compaction` describes.

Nothing is sent to an address that the user did not configure. No answer is returned unchecked. A failure's message
holds no key and no word of the conversation or of a provider's reply, since it is logged and shown.
"""
