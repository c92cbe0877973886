import pytest

from sidecar.compaction.levels import task_of
from sidecar.history import events as ev
from tests.machine.invariants import check_totals
from tests.machine.reference import request_tokens
from tests.support.checkers import extends
from tests.support.core import Host
from tests.support.native import claude_code, codex


@pytest.mark.parametrize("window", [16_000, 48_000])
@pytest.mark.parametrize(("dialect", "load"), [("anthropic", claude_code), ("openai-responses", codex)])
def test_each_request_of_a_real_session_is_valid_fits_and_holds_the_task(dialect, load, window):
    host, was_reply = Host(dialect, window), True
    for message in load():
        is_reply = host.draft().dialect.parse(message)[0].kind in ("assistant", "reasoning", "backend_tool_call")
        if is_reply and not was_reply:
            before, request = host.last, host.prepare()
            assert not before or request.rewrite or extends(dialect, before.messages, request.messages)
            if request.usage.used > 0.7 * window:
                assert request_tokens(request.messages, request.system) <= window
            tasks = [event.id for event in host.logged(ev.Appended) if event.starts_turn]
            assert not tasks or (task_of(host.history).id, task_of(host.history).is_intact) == (tasks[-1], True)
        host.append(message)
        was_reply = is_reply
    check_totals(host.history)
    assert host.logged(ev.Compacted)
