"""`sidecar proxy`."""

import errno
import signal
from contextlib import suppress
from urllib.parse import urlsplit

import click

from sidecar.cli.terminal import Command, Failure, examples, note, say, warn
from sidecar.config.places import home


def _checked_upstream(_: click.Context, __: click.Parameter, url: str | None) -> str | None:
    with suppress(ValueError):
        parts = urlsplit(url or "")
        if url is None or (parts.scheme in ("http", "https") and parts.hostname and parts.port != 0):
            return url
    raise click.BadParameter("Give an address that starts with http:// or https://, such as https://api.openai.com.")


upstream_option = click.option(
    "--upstream", metavar="URL", callback=_checked_upstream, help="The provider's address, before the request's path."
)
window_option = click.option(
    "--window",
    metavar="N",
    type=click.IntRange(1000, 2**40),
    help="The context window in tokens. Default: the model's.",
)


@click.command(
    cls=Command,
    epilog=examples(
        "sidecar proxy --upstream https://api.anthropic.com",
        "sidecar proxy --upstream http://127.0.0.1:11434 --window 32000",
    ),
)
@click.option("--port", metavar="N", type=click.IntRange(0, 65535), help="Default: the same one at each start.")
@upstream_option
@window_option
def proxy(port: int | None, upstream: str | None, window: int | None) -> None:
    """Manage the context of any agent that takes a base URL.

    Prints the base URL, and serves until it is stopped. A request to that URL plus a path goes to the upstream plus
    the same path. Without --upstream, that is Anthropic's, Google's or OpenAI's own API, by the request's format.

    The conversation's own model writes the summaries, and those calls are billed. SIDECAR_SUMMARIZER=extractive turns
    them off.
    """
    from sidecar.proxy.access import keyed_hash, stored_secret, usual_port
    from sidecar.proxy.server import ProxyConfig, running

    secret = stored_secret(home())
    port = usual_port(secret, upstream) if port is None else port
    config = ProxyConfig({"": upstream}, window, warn=warn, port=port, secret=keyed_hash(secret, "base URL"))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), running(config) as started:
            say(started.url())
            if upstream is None:
                note("Requests go to Anthropic, Google or OpenAI, by format. For another provider, pass --upstream.")
            started.thread.join()
            raise Failure("The proxy has stopped by itself.")
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise Failure(
                f"Port {port} is in use, perhaps by another `sidecar proxy`. Choose one with --port."
            ) from None
        raise
