"""`sidecar replay`: runs a transcript through a private daemon, and estimates what its requests would cost."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import click
import msgspec

from sidecar.cli import terminal
from sidecar.cli.sources import (
    STANDARD_INPUT,
    conversation_in,
    source_options,
    unwind_on_sigterm,
    warn_about,
)
from sidecar.cli.terminal import Failure, counted, one_line, print_json, progress, say
from sidecar.config import places
from sidecar.config.layers import merged_options, variable_for
from sidecar.config.values import fields_of
from sidecar.dialects.fingerprints import common_prefix, fingerprint_of
from sidecar.dialects.registry import dialect_named
from sidecar.history.items import REPLY_KINDS
from sidecar.importers.conversation import Conversation
from sidecar.importers.options import ImportOptions, session_name
from sidecar.importers.records import BadFile
from sidecar.importers.spool import Spooled
from sidecar.importers.sync import append_in_batches
from sidecar.sessions.vocabulary import cache_folders
from sidecar_client import BudgetTooSmall, Client, Session
from sidecar_protocol import Compaction, Options, PrepareResult, StatusResult

_WIRE_NAMES = {name: field.encode_name for name, field in fields_of(Options).items()}
# Relative to an uncached token. These are Anthropic's rates for its five-minute cache.
CACHE_READ, CACHE_WRITE = 0.1, 1.25
_FACTOR = click.FloatRange(0, 1e6)
_EXAMPLES = terminal.examples(
    "sidecar replay session.jsonl --window 64k",
    "sidecar replay session.jsonl --window 64k --trigger 80 --set tailPercent=20 --price 3",
    "sidecar replay session.jsonl --window 32k --report replay.html",
)


class Tally:
    """Adds up what a run of requests would cost, given a provider that caches their common prefix."""

    def __init__(self) -> None:
        self.requests = self.sent = self.cached = self.largest = 0
        self.rewrites: Counter[str] = Counter()
        self.is_estimated = False
        self._previous: PrepareResult | None = None

    def add(self, request: PrepareResult, fixed: int) -> None:
        """Counts a request. `fixed` is the tokens of the tools and the system text, which come before the messages."""
        used = request.usage.used
        self.requests += 1
        self.sent += used
        self.largest = max(self.largest, used)
        self.is_estimated |= request.usage.estimated
        if previous := self._previous:
            kept = previous.usage.used
            if request.rewrite:
                self.rewrites[request.rewrite.reason] += 1
                kept = fixed + round((kept - fixed) * _shared_share(previous.messages, request.messages))
            self.cached += min(kept, used)
        self._previous = request

    def cost(self, read: float, write: float) -> float:
        """The cost so far, in uncached input tokens."""
        return read * self.cached + write * (self.sent - self.cached)


class _Prices(NamedTuple):
    per_million: float | None
    cache_read: float
    cache_write: float


class _Outcome(NamedTuple):
    """What a replay found. `compactions` are paired with the number of the request that they preceded."""

    status: StatusResult
    tally: Tally
    compactions: list[tuple[int, Compaction]]


@click.command(cls=terminal.Command, epilog=_EXAMPLES)
@source_options
@click.option("--trigger", metavar="PERCENT", help="Short for --set triggerPercent=PERCENT.")
@click.option("--target", metavar="PERCENT", help="Short for --set targetPercent=PERCENT.")
@click.option("--pruning", type=click.Choice(["stable", "classic", "off"]), help="Short for --set pruning=POLICY.")
@click.option("--set", "settings", multiple=True, metavar="OPTION=VALUE", help="Any session option. Repeatable.")
@click.option("--price", type=_FACTOR, metavar="AMOUNT", help="Of a million uncached input tokens, in any currency.")
@click.option("--cache-read", type=_FACTOR, default=CACHE_READ, metavar="FACTOR", help="Price of a cached token: 0.1.")
@click.option("--cache-write", type=_FACTOR, default=CACHE_WRITE, metavar="FACTOR", help="Price of any other: 1.25.")
@click.option("--report", type=click.Path(dir_okay=False, path_type=Path), help="Also write an HTML report here.")
@terminal.json_option
def replay(file: str, settings: tuple[str, ...], report: Path | None, as_json: bool, **given: Any) -> None:
    """Run the conversation in FILE through the engine, with a request before each reply, and store nothing.

    FILE is anything that `sidecar import` reads. Your configuration applies, and the options given here win over it.
    Summaries are extracted without a model, unless you name one with --set summarizer=NAME.
    """
    short = {
        "triggerPercent": given.pop("trigger"),
        "targetPercent": given.pop("target"),
        "pruning": given.pop("pruning"),
    }
    options = _options([*settings, *(f"{name}={value}" for name, value in short.items() if value is not None)])
    prices = _Prices(given.pop("price"), given.pop("cache_read"), given.pop("cache_write"))
    choices = ImportOptions(**given)
    if report:
        terminal.require_extra("report")
        if file != STANDARD_INPUT and report.exists() and report.samefile(file):
            raise Failure("--report names the transcript itself, which would be overwritten.")
    unwind_on_sigterm()
    with conversation_in(file, choices) as conversation, _private_client(options) as client:
        model, name = choices.model_for(conversation), session_name(file)
        session = client.open(
            name, dialect=conversation.dialect, model=model, options=options, title=conversation.title
        )
        outcome = _run(client, session, conversation)
        if report:
            from sidecar.cli.report import write_report

            write_report(client, session.id, report)
        warn_about(file, conversation)
    if as_json:
        print_json(_as_json(outcome, prices))
    else:
        _describe(outcome, prices)


def _options(settings: list[str]) -> dict[str, Any]:
    """Checks the values of `--set`, and returns them by wire name. A name may be spelt as in config.toml."""
    options: dict[str, Any] = {"summarizer": "extractive"}
    for setting in settings:
        name, has_value, text = (part.strip() for part in setting.partition("="))
        if not has_value:
            raise click.BadParameter("It takes OPTION=VALUE, such as triggerPercent=80.", param_hint="--set")
        value = text
        with suppress(ValueError, RecursionError):
            value = msgspec.json.decode(text.removesuffix("%"))
        options[_WIRE_NAMES.get(name.replace("-", "_"), name)] = value
    return {"summarizer": "extractive"} | merged_options({}, options)


@contextmanager
def _private_client(options: dict[str, Any]) -> Iterator[Client]:
    """A daemon in a home of its own, which has the user's configuration and vocabulary."""
    outranking = {variable_for(name) for name, wire_name in _WIRE_NAMES.items() if wire_name in options}
    environment = {name: value for name, value in os.environ.items() if name not in outranking}
    if vocabulary := next((folder for folder in cache_folders(os.environ) if any(folder.glob("*"))), None):
        environment["TIKTOKEN_CACHE_DIR"] = str(vocabulary)
    with tempfile.TemporaryDirectory(prefix="sidecar-replay-") as home:
        environment["SIDECAR_HOME"] = home
        for place in (places.user_config, places.managed_config):
            if place(os.environ).is_file():
                shutil.copyfile(place(os.environ), place(environment))
        with terminal.connected(environment, private=True) as client:
            yield client


def _run(client: Client, session: Session, conversation: Conversation) -> _Outcome:
    tally, records = Tally(), list[Compaction]()
    compactions: list[tuple[int, Compaction]] = []
    client.on("session/compaction", records.append)
    fixed = session.prepare(**conversation.frame).usage.used if conversation.frame else 0
    with progress("Replaying", conversation.spool.count()) as done:
        sent = 0
        for step, reply in _steps(conversation):
            sent += sum(map(len, append_in_batches(session, step)))
            done(sent)
            number = tally.requests + 1
            if reply:
                try:
                    tally.add(session.prepare(), fixed)
                except BudgetTooSmall as error:
                    raise BadFile(
                        f"the window is too small here. {error.message.removesuffix('.')}", reply.line
                    ) from None
            client.drain()
            while records:
                if (record := records.pop(0)).status == "completed":
                    compactions.append((number, record))
    return _Outcome(session.status(), tally, compactions)


def _steps(conversation: Conversation) -> Iterator[tuple[list[Spooled], Spooled | None]]:
    """The messages up to each reply, and that reply's first message. The last step has no reply."""
    dialect = dialect_named(conversation.dialect)
    step: list[Spooled] = []
    was_reply = False
    for each in conversation.spool.after():
        is_reply = dialect.parse(msgspec.json.decode(each.message))[0].kind in REPLY_KINDS
        if step and is_reply and not (was_reply and dialect.reply_spans_messages):
            yield step, each
            step = []
        step.append(each)
        was_reply = is_reply
    yield step, None


def _as_json(outcome: _Outcome, prices: _Prices) -> dict[str, object]:
    status, tally, compactions = outcome
    cost = tally.cost(prices.cache_read, prices.cache_write)
    return {
        "model": status.model,
        "options": status.options,
        "messages": status.items,
        "requests": tally.requests,
        "largestRequest": tally.largest,
        "compactions": [
            {
                "request": at,
                "trigger": each.trigger,
                "strategy": each.strategy,
                "before": each.before,
                "after": each.after,
            }
            for at, each in compactions
        ],
        "rewrites": dict(tally.rewrites),
        "inputTokens": tally.sent,
        "cachedTokens": tally.cached,
        "estimated": tally.is_estimated,
        "cost": {
            "tokens": round(cost),
            "amount": None if prices.per_million is None else round(cost * prices.per_million / 1e6, 4),
            "cacheRead": prices.cache_read,
            "cacheWrite": prices.cache_write,
        },
    }


def _describe(outcome: _Outcome, prices: _Prices) -> None:
    status, tally, compactions = outcome
    options, cost = status.options, tally.cost(prices.cache_read, prices.cache_write)
    reasons = ", ".join(f"{number} {one_line(reason)}" for reason, number in tally.rewrites.most_common())
    amount = "" if prices.per_million is None else f", or {cost * prices.per_million / 1e6:,.2f}"
    say(f"Budget       {status.usage.size:,} tokens of a window of {status.model.context_window:,}")
    thresholds = f"trigger {options['triggerPercent']:.3g}%, target {options['targetPercent']:.3g}%"
    say(f"Settings     {thresholds}, pruning {options['pruning']}, summarizer {options['summarizer']}")
    say(f"Requests     {tally.requests:,} for {counted(status.items, 'message')}; the largest {tally.largest:,} tokens")
    say(f"Compactions  {len(compactions):,}")
    for at, each in compactions:
        say(f"  request {at:<6,} {each.before:>9,} -> {each.after:>9,} tokens  {each.trigger}, {each.strategy}")
    say(f"Rewrites     {tally.rewrites.total():,}" + (f" ({reasons})" if reasons else ""))
    say(f"Input        {tally.sent:,} tokens, {tally.cached / max(tally.sent, 1):.0%} of them cached")
    say(f"Input cost   about that of {cost:,.0f} uncached tokens{amount}")
    say()
    say(f"The cost is an estimate. A cached token counts {prices.cache_read:g} and any other {prices.cache_write:g}.")
    say("The cache never expires, and summaries and output are not counted.")
    if tally.is_estimated:
        say("No vocabulary was at hand, so the token counts are estimates that err high.")


def _shared_share(before: list[Any], after: list[Any]) -> float:
    """How much of `before`, by bytes, is how `after` starts."""
    old, new = ([msgspec.Raw(msgspec.json.encode(each)) for each in messages] for messages in (before, after))
    shared = common_prefix(list(map(fingerprint_of, old)), list(map(fingerprint_of, new)))
    return sum(map(len, old[:shared])) / max(sum(map(len, old)), 1)
