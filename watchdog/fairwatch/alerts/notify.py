"""Slack, Discord, Telegram, email and the rest, through Apprise.

Apprise says only whether it worked, and its log quotes URLs. So that log goes nowhere, and only
numbers and the class of an exception are taken from it, as the cause of a failure.
"""

import asyncio
import logging
import re
import sys
import threading
from concurrent.futures import Future
from contextvars import ContextVar

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType
from msgspec.structs import replace

from fairwatch.alerts.messages import Message, decode, text_of
from fairwatch.alerts.sending import Attempt, http_failure

# Apprise has its own time-outs for each step. This bounds a service that trickles its reply.
_PATIENCE_SECONDS = 45
# Under Discord's 2,000 characters, the least of the chat services.
_MAX_LENGTH = 1900

# How Apprise's plugins end their report of a refused request.
_HTTP_STATUS = re.compile(r"\berror=([345]\d\d)\b")
# Apprise passes no header on, so a 429 whose body names no delay is taken to ask for this one.
_THROTTLED_SECONDS = 60

_cause: ContextVar["_Cause"] = ContextVar("cause")


class Notifier:
    def __init__(self, url: str) -> None:
        """Raises ValueError if Apprise cannot use the URL."""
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
        self._sending: Future[Attempt] | None = None

    async def send(self, message_id: str, body: bytes) -> Attempt:
        if self._sending and not self._sending.done():
            return Attempt("an earlier attempt has not ended")
        sending: Future[Attempt] = Future()
        self._sending = sending
        sending.set_running_or_notify_cancel()
        # The loop's own threads serve the database, and would be waited for at exit.
        threading.Thread(
            target=lambda: sending.set_result(self._notify(decode(body))), daemon=True
        ).start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(sending), _PATIENCE_SECONDS)
        except TimeoutError:
            return Attempt(f"no answer within {_PATIENCE_SECONDS} seconds")

    def _notify(self, message: Message) -> Attempt:
        _cause.set(cause := _Cause())
        try:
            # Declared as text, so that Apprise escapes it for services that take markup.
            accepted = self._apprise.notify(
                text_of(message, self._length - len(message.text)),
                message.text,
                _colour(message),
                body_format=NotifyFormat.TEXT,
            )
        except Exception as error:  # Some hundred plugins, any of which may raise anything.
            return Attempt(type(error).__name__)
        return Attempt() if accepted else cause.outcome


class _Cause:
    """What the log of one attempt tells of its failure."""

    def __init__(self) -> None:
        self.outcome = Attempt("the service did not accept it")

    def note(self, line: str) -> None:
        status = self.outcome.http_status
        if line.startswith("Response Details") and status:
            delay = http_failure(status, None, line.encode()).retry_after
            self.outcome = replace(self.outcome, retry_after=delay or self.outcome.retry_after)
        elif self.outcome.name == "throttled":
            return  # With several recipients, the one who asks us to wait decides.
        elif line.startswith("Failed") and (found := _HTTP_STATUS.search(line)):
            self.outcome = http_failure(int(found[1]), None, b"")
            if self.outcome.name == "throttled":
                self.outcome = replace(self.outcome, retry_after=_THROTTLED_SECONDS)
        elif error := sys.exception():  # Plugins log a failure while they handle its exception.
            self.outcome = Attempt(type(error).__name__)


def _colour(message: Message) -> NotifyType:
    if message.status == "resolved":
        return NotifyType.SUCCESS
    severities = {count.severity for count in message.counts}
    if "critical" in severities:
        return NotifyType.FAILURE
    return NotifyType.WARNING if "warning" in severities or message.stall else NotifyType.INFO


def _note_and_drop(record: logging.LogRecord) -> bool:
    if cause := _cause.get(None):
        cause.note(record.getMessage())
    return False


_apprise_log = logging.getLogger("apprise")
_apprise_log.addFilter(_note_and_drop)
_apprise_log.propagate = False
# A refusal's body is logged at this level alone.
_apprise_log.setLevel(logging.DEBUG)
# It quotes the URL when it dislikes a reply.
logging.getLogger("urllib3").setLevel(logging.CRITICAL)
