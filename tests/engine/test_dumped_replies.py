"""Hosts that append what their SDK gave them."""

from tests.support.core import Host


def test_a_whole_anthropic_response_is_sent_as_a_message():
    host = Host("anthropic", cache_markers="forward")
    host.user("Hello.")
    message = {"role": "assistant", "content": [{"type": "text", "text": "Hi."}], "x_vendor": 1}
    host.append(message | {"id": "msg_1", "type": "message", "model": "m", "stop_reason": "end_turn", "usage": {}})
    host.user("Go on.")
    assert host.prepare().messages[1] == message
