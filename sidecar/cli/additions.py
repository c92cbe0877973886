"""What `sidecar import` says about its work."""

from sidecar.cli.catching_up import Addition
from sidecar.cli.terminal import counted, one_line, say
from sidecar.importers.conversation import FORMATS, Conversation


def as_json(conversation: Conversation, addition: Addition) -> dict[str, object]:
    session = addition.session
    return {
        "sessionId": session.session_id,
        "created": addition.created,
        "format": conversation.format,
        "dialect": session.dialect,
        "model": session.model,
        "added": addition.added,
        "replaced": addition.replaced,
        "items": session.items,
        "turns": session.turns,
        "skipped": conversation.skipped,
        "warnings": conversation.warnings,
    }


def describe(conversation: Conversation, addition: Addition) -> None:
    session = addition.session
    say(headline(addition))
    say(f"  Read as  {FORMATS[conversation.format]}, in the {session.dialect} dialect")
    say(f"  Holds    {counted(session.items, 'message')} in {counted(session.turns, 'turn')}")
    say(f"  Model    {one_line(session.model.name)}, with a window of {session.model.context_window:,} tokens")
    if skipped := conversation.skipped:
        reasons = ", ".join(f"{number:,} {one_line(reason)}" for reason, number in skipped.items())
        say(f"  Skipped  {counted(sum(skipped.values()), 'record')}: {reasons}")


def headline(addition: Addition) -> str:
    name, messages = addition.session.session_id, counted(addition.added, "message")
    if addition.created:
        return f"Imported {messages} into the new session {name}."
    if addition.replaced:
        return f"Added {messages} to {name}, in place of {addition.replaced:,} that the file has since revised."
    return f"Added {messages} to {name}." if addition.added else f"Nothing new for {name}."
