"""`sidecar replay`: runs a transcript through a private daemon, and estimates what its requests would cost."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import click
import msgspec
from click.core import ParameterSource

from sidecar.cli import terminal
from sidecar.cli.comparison import Comparison
from sidecar.cli.exporting import session_lines
from sidecar.cli.replaying import Outcome, run
from sidecar.cli.sources import (
    blaming,
    conversation_in,
    source_options,
    unwind_on_sigterm,
    warn_about,
)
from sidecar.cli.terminal import Failure, counted, one_line, print_json, say
from sidecar.config import places
from sidecar.config.layers import merged_options, variable_for
from sidecar.config.values import fields_of
from sidecar.cost import CACHE_READ, CACHE_WRITE, HOUR_CACHE_WRITE, Prices, bill
from sidecar.importers.conversation import Conversation
from sidecar.importers.discovery import Log
from sidecar.importers.options import ImportOptions, session_name
from sidecar.importers.reader import read
from sidecar.importers.text import Joined
from sidecar.sessions.vocabulary import cache_folders
from sidecar_client import Client
from sidecar_protocol import SESSION_ID_PATTERN, DialectName, Options, StatusResult

_WIRE_NAMES = {name: field.encode_name for name, field in fields_of(Options).items()}
_FACTOR = click.FloatRange(0, 1e6)
_EXAMPLES = terminal.examples(
    "sidecar replay login-bug --window 64k",
    "sidecar replay session.jsonl --window 64k --trigger 80 --set tailPercent=20 --price 3",
    "sidecar replay session.jsonl --window 32k --report replay.html",
)


@click.command(cls=terminal.Command, epilog=_EXAMPLES)
@click.argument("file", metavar="FILE | SESSION", type=click.Path(allow_dash=True, readable=False))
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
    """Run a conversation through the engine, with a request before each reply, and store nothing.

    It is in a FILE that `sidecar import` reads, or else in the stored SESSION of that name. Your configuration
    applies, and the options given here win over it. Summaries are extracted without a model, unless you
    name one with --set summarizer=NAME.
    """
    short = {
        "triggerPercent": given.pop("trigger"),
        "targetPercent": given.pop("target"),
        "pruning": given.pop("pruning"),
    }
    options = _options([*settings, *(f"{name}={value}" for name, value in short.items() if value is not None)])
    prices = Prices(given.pop("price"), given.pop("cache_read"), given.pop("cache_write"))
    choices = ImportOptions(**given)
    if report:
        terminal.require_extra("report")
        if Path(file).is_file() and report.exists() and report.samefile(file):
            raise Failure("--report names the transcript itself, which would be overwritten.")
    unwind_on_sigterm()
    with _conversation(file, choices) as conversation, _private_client(options) as client:
        model, name = choices.model_for(conversation), session_name(file)
        session = client.open(
            name, dialect=conversation.dialect, model=model, options=options, title=conversation.title
        )
        outcome, status = run(client, session, conversation), session.status()
        rates = _for_lifetime(prices, conversation.dialect, outcome.lifetime_s)
        comparison = Comparison.of(outcome.managed, outcome.unmanaged, rates, outcome.lifetime_s, status.usage.size)
        if report:
            from sidecar.cli.report import write_report

            write_report(client, session.id, report, comparison)
        warn_about(Log(file), conversation)
    if as_json:
        print_json(_as_json(status, outcome, comparison, prices))
    else:
        _describe(status, outcome, comparison, conversation.compactions)


@contextmanager
def _conversation(name: str, choices: ImportOptions) -> Iterator[Conversation]:
    """Reads the file of this name or, if there is none, the stored session."""
    path = Path(name)
    if not re.match(SESSION_ID_PATTERN, name) or (path.exists() and not path.is_dir()):
        with conversation_in(Log(name), choices) as conversation:
            yield conversation
        return
    try:
        terminal.require_stored(name)
    except Failure as failure:
        raise Failure(f"No such file. {failure.message}") from None
    with blaming(Log(name)), closing(Conversation(choices.dialect)) as conversation:
        with terminal.session_named(name) as session:
            status = session.status()
            read(Joined(session_lines(session, status)), conversation)
        if tokens := status.by_kind.get("tools"):
            conversation.warnings.append(f"its tool definitions, of {tokens:,} tokens, are not counted")
        yield conversation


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


def _for_lifetime(prices: Prices, dialect: DialectName, lifetime_s: int | None) -> Prices:
    """Takes Anthropic's rate for its one-hour cache where that applies, unless the user gave a rate."""
    is_given = click.get_current_context().get_parameter_source("cache_write") is not ParameterSource.DEFAULT
    is_for_an_hour = dialect == "anthropic" and lifetime_s == 3600
    return prices._replace(cache_write=HOUR_CACHE_WRITE) if is_for_an_hour and not is_given else prices


def _as_json(status: StatusResult, outcome: Outcome, comparison: Comparison, prices: Prices) -> dict[str, object]:
    """Only `comparison` goes by the log's times. The other figures are those of a cache that never expires."""
    untimed = bill(outcome.managed, prices)
    return {
        "model": status.model,
        "options": status.options,
        "messages": status.items,
        "requests": len(outcome.managed),
        "largestRequest": untimed.largest,
        "compactions": [
            {
                "request": at,
                "trigger": each.trigger,
                "strategy": each.strategy,
                "before": each.before,
                "after": each.after,
            }
            for at, each in outcome.compactions
        ],
        "rewrites": dict(outcome.rewrites),
        "inputTokens": untimed.sent,
        "cachedTokens": untimed.cached,
        "estimated": outcome.is_estimated,
        "cost": {
            "tokens": round(untimed.cost),
            "amount": None if untimed.amount is None else round(untimed.amount, 4),
            "cacheRead": prices.cache_read,
            "cacheWrite": prices.cache_write,
        },
        "comparison": comparison.as_json(),
    }


def _describe(status: StatusResult, outcome: Outcome, comparison: Comparison, own_compactions: int) -> None:
    options = status.options
    reasons = ", ".join(f"{number} {one_line(reason)}" for reason, number in outcome.rewrites.most_common())
    say(f"Budget       {status.usage.size:,} tokens of a window of {status.model.context_window:,}")
    thresholds = f"trigger {options['triggerPercent']:.3g}%, target {options['targetPercent']:.3g}%"
    say(f"Settings     {thresholds}, pruning {options['pruning']}, summarizer {options['summarizer']}")
    say(f"Requests     {len(outcome.managed):,} for {counted(status.items, 'message')}")
    say(f"Compactions  {len(outcome.compactions):,}")
    for at, each in outcome.compactions:
        say(f"  request {at:<6,} {each.before:>9,} -> {each.after:>9,} tokens  {each.trigger}, {each.strategy}")
    say(f"Rewrites     {outcome.rewrites.total():,}" + (f" ({reasons}); each misses the prompt cache" * bool(reasons)))
    say()
    for title, managed, unmanaged in [("", "Managed", "Unmanaged"), *comparison.rows()]:
        say(f"{title:<24}{managed:>14}{unmanaged:>14}")
    say()
    for line in (comparison.verdict(), *comparison.assumptions()):
        say(line)
    if own_compactions:
        say(f"Unmanaged includes {counted(own_compactions, 'compaction')} by the agent itself.")
    if outcome.is_estimated:
        say("No vocabulary was at hand, so the token counts are estimates that err high.")
