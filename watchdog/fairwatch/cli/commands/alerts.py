from typer import Exit, Typer

from fairwatch.cli import options

alerts = Typer(help="Check where alerts go.", no_args_is_help=True, rich_markup_mode=None)


@alerts.command()
def test(
    config: options.Config = None, webhook: options.Webhooks = None, as_json: options.Json = False
) -> None:
    """Send a test through every destination, and report each result.

    Exits 1 if any failed. The heartbeat URL is not called, because that would vouch for an audit
    that may not be running.
    """
    from fairwatch.cli.alert_testing import try_destinations
    from fairwatch.config import load_settings

    raise Exit(try_destinations(load_settings(config, webhook=webhook), as_json=as_json))
