"""Logs go to standard error: readable on a terminal, JSON otherwise, and never with a secret."""

import logging
import re
import sys
from collections.abc import Iterable
from urllib.parse import parse_qsl, urlsplit

import structlog
from structlog.typing import Processor

from fairwatch.config import secrets_in
from fairwatch.config.settings import Settings

# Shorter parts of a URL, such as `/rpc`, are no keys and would blank out ordinary words.
_MIN_KEY_LENGTH = 8


class _Formatter(structlog.stdlib.ProcessorFormatter):
    """Our own messages hold no secrets. This also covers libraries' messages and tracebacks."""

    secrets: re.Pattern[str] | None = None

    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        return self.secrets.sub("[secret]", text) if self.secrets else text


def configure_logs(settings: Settings) -> None:
    on_terminal = sys.stderr.isatty()
    readable = settings.log_format == "console" or (settings.log_format == "auto" and on_terminal)
    stamp = structlog.processors.TimeStamper("%H:%M:%S" if readable else "iso", utc=not readable)
    shared: list[Processor] = [structlog.stdlib.add_log_level, stamp]
    renderer: Processor = (
        structlog.dev.ConsoleRenderer(
            colors=on_terminal, sort_keys=False, exception_formatter=structlog.dev.plain_traceback
        )
        if readable
        else structlog.processors.JSONRenderer()
    )
    formatter = _Formatter(
        foreign_pre_chain=shared,
        processors=[
            _Formatter.remove_processors_meta,
            structlog.processors.format_exc_info,
            renderer,
        ],
    )
    formatter.secrets = _secret_pattern(secrets_in(settings))
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(capture=True)
    logging.getLogger("fairwatch").setLevel(settings.log_level.upper())
    structlog.configure(
        processors=[structlog.stdlib.filter_by_level, *shared, _Formatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )


def _secret_pattern(secrets: Iterable[str]) -> re.Pattern[str] | None:
    """Match each secret whole, and each part of a URL that could be its key."""
    parts = set()
    for secret in secrets:
        if secret.startswith("sqlite"):
            continue
        parts.add(secret)
        if "://" not in secret:
            parts.update(secret.split()[-1:])  # The last word of a header is its token.
            continue
        try:
            url = urlsplit(secret)
        except ValueError:
            continue
        parts.add(url.password or "")
        if not secret.startswith("postgres"):
            parts.update([url.username or "", *url.path.split("/")])
            parts.update(value for _name, value in parse_qsl(url.query))
    long_enough = sorted(
        (part for part in parts if len(part) >= _MIN_KEY_LENGTH), key=len, reverse=True
    )
    return re.compile("|".join(map(re.escape, long_enough))) if long_enough else None
