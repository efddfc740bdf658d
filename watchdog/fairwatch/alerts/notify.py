"""Slack, Discord, Telegram, email and the rest, through Apprise.

Apprise says only whether it worked, and its log quotes URLs. So that log goes nowhere, and the
cause of a failure is observed on the way: the HTTP reply, or the class of the exception.
"""

import asyncio
import logging
import re
import sys
import threading
from concurrent.futures import Future
from contextvars import ContextVar
from functools import cache
from typing import Any

import requests
from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType

from fairwatch.alerts.messages import Message, decode
from fairwatch.alerts.sending import MAX_REPLY_BYTES, Outcome, http_failure
from fairwatch.alerts.wording import text_of

# Apprise has its own time-outs for each step. This bounds a service that trickles its reply.
_PATIENCE_SECONDS = 45
# Under Discord's 2,000 characters, the least of the chat services.
_MAX_LENGTH = 1900

_failures: ContextVar[list[Outcome]] = ContextVar("failures")


class Notifier:
    def __init__(self, url: str) -> None:
        """Raises ValueError if Apprise cannot use the URL."""
        _observe_apprise()
        # Without these blanks, messages would load Apprise's icons from a third party.
        asset = AppriseAsset(async_mode=False, image_url_mask="", image_url_logo="")
        asset.app_id = asset.app_desc = "fairwatch"
        plugin = Apprise.instantiate(url, asset=asset)
        if plugin is None:
            raise ValueError
        self.service = re.sub("[^a-z0-9]", "", str(plugin.service_name).lower())
        self._length = min(plugin.body_maxlen, _MAX_LENGTH)
        self._apprise = Apprise(asset=asset)
        self._apprise.add(plugin)
        self._sending: Future[Outcome] | None = None

    async def send(self, message_id: str, body: bytes) -> Outcome:
        if self._sending and not self._sending.done():
            return Outcome("an earlier attempt has not ended")
        sending: Future[Outcome] = Future()
        self._sending = sending
        sending.set_running_or_notify_cancel()
        # The loop's own threads serve the database, and would be waited for at exit.
        threading.Thread(
            target=lambda: sending.set_result(self._notify(decode(body))), daemon=True
        ).start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(sending), _PATIENCE_SECONDS)
        except TimeoutError:
            return Outcome(f"no answer within {_PATIENCE_SECONDS} seconds")

    def _notify(self, message: Message) -> Outcome:
        failures: list[Outcome] = []
        _failures.set(failures)
        try:
            # Declared as text, so that Apprise escapes it for services that take markup.
            accepted = self._apprise.notify(
                text_of(message, self._length - len(message.text)),
                message.text,
                _colour(message),
                body_format=NotifyFormat.TEXT,
            )
        except Exception as error:  # Some hundred plugins, any of which may raise anything.
            return Outcome(type(error).__name__)
        if accepted:
            return Outcome()
        unexplained = Outcome("the service did not accept it")
        return max(failures, key=lambda each: each.retry_after or 0, default=unexplained)


def _colour(message: Message) -> NotifyType:
    if message.status == "resolved":
        return NotifyType.SUCCESS
    severities = {each.severity for each in message.counts}
    if "critical" in severities:
        return NotifyType.FAILURE
    return NotifyType.WARNING if "warning" in severities or message.stall else NotifyType.INFO


class _ExceptionNames(logging.Handler):
    """Plugins log a failure while they handle its exception."""

    def emit(self, record: logging.LogRecord) -> None:
        if error := sys.exception():
            _failures.get([]).append(Outcome(type(error).__name__))


@cache
def _observe_apprise() -> None:
    logger = logging.getLogger("apprise")
    logger.propagate = False
    logger.setLevel(logging.WARNING)
    logger.addHandler(_ExceptionNames())
    # It quotes the URL when it dislikes a reply.
    logging.getLogger("urllib3").setLevel(logging.CRITICAL)
    # Plugins call `requests.post`, which takes no hook from outside. Nothing else here uses it.
    send = requests.Session.send

    def send_and_observe(*arguments: Any, **options: Any) -> requests.Response:
        response = send(*arguments, **options)
        if not response.ok:
            delay, body = response.headers.get("Retry-After"), response.content[:MAX_REPLY_BYTES]
            _failures.get([]).append(http_failure(response.status_code, delay, body))
        return response

    requests.Session.send = send_and_observe  # type: ignore[method-assign]
