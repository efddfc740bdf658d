"""Slack, Discord, Telegram, PagerDuty, email and the rest, through Apprise.

Apprise says only whether it worked, and its log quotes URLs. So that log goes nowhere, and the
cause of a failure is taken from the replies that it gets, or from the class of an exception.
"""

import asyncio
import logging
import re
import sys
import threading
from concurrent.futures import Future
from contextvars import ContextVar
from http import HTTPStatus
from smtplib import SMTPDataError
from typing import Any

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType
from apprise.plugins.pagerduty import NotifyPagerDuty
from msgspec.structs import replace
from requests import PreparedRequest, Response, Session

from fairwatch.alerts.messages import Message, decode, incidents, text_of
from fairwatch.alerts.sending import MAX_REPLY_BYTES, Attempt, http_failure

# Apprise has its own time-outs for each step. This bounds a service that trickles its reply.
_PATIENCE_SECONDS = 45
# Under Discord's 2,000 characters, the least of the chat services.
_MAX_LENGTH = 1900

# What Apprise puts between the title and the body, where a service has no title.
_JOINT = 2
_SMTP_PERMANENT = 500
# A 429 that names no delay is taken to ask for this one.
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
        self._plugin = plugin
        self._sending: Future[Attempt] | None = None

    async def send(self, message_id: str, body: bytes) -> Attempt:
        if self._sending and not self._sending.done():
            return Attempt("an earlier attempt has not ended")
        sending: Future[Attempt] = Future()
        self._sending = sending
        sending.set_running_or_notify_cancel()
        # The loop's own threads serve the database, and would be waited for at exit.
        threading.Thread(
            target=lambda: sending.set_result(self._deliver(decode(body))), daemon=True
        ).start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(sending), _PATIENCE_SECONDS)
        except TimeoutError:
            return Attempt(f"no answer within {_PATIENCE_SECONDS} seconds")

    def _deliver(self, message: Message) -> Attempt:
        if not isinstance(pager := self._plugin, NotifyPagerDuty):
            return self._notify(message)
        # A success is then a `resolve`. A retry repeats events, which their keys make harmless.
        pager.action = "map"
        for key, event in incidents(message):
            pager.dedup = key
            if (outcome := self._notify(event)).failure:
                return outcome
        return Attempt()

    def _notify(self, message: Message) -> Attempt:
        _cause.set(cause := _Cause())
        try:
            # Declared as text, so that Apprise escapes it for services that take markup.
            accepted = self._apprise.notify(
                text_of(message, self._length - len(message.text) - _JOINT),
                message.text,
                _colour(message),
                body_format=NotifyFormat.TEXT,
            )
        except Exception as error:  # Some hundred plugins, any of which may raise anything.
            return Attempt(type(error).__name__)
        return Attempt() if accepted else cause.outcome


class _Cause:
    """Why one attempt failed, should it fail."""

    def __init__(self) -> None:
        self.outcome = Attempt("the service did not accept it")

    def note(self, outcome: Attempt) -> None:
        # With several recipients, the one who asks us to wait decides.
        if self.outcome.name != "throttled":
            self.outcome = outcome


def _colour(message: Message) -> NotifyType:
    if message.status == "resolved":
        return NotifyType.SUCCESS
    severities = {count.severity for count in message.counts}
    if "critical" in severities:
        return NotifyType.FAILURE
    return NotifyType.WARNING if "warning" in severities or message.stall else NotifyType.INFO


def _note_and_drop(_record: logging.LogRecord) -> bool:
    """Plugins log a failure while they handle its exception."""
    if (cause := _cause.get(None)) and (error := sys.exception()):
        for_good = isinstance(error, SMTPDataError) and error.smtp_code >= _SMTP_PERMANENT
        if for_good or not cause.outcome.http_status:
            cause.note(Attempt(type(error).__name__, unacceptable=for_good))
    return False


def _send_and_note(session: Session, request: PreparedRequest, **options: Any) -> Response:
    reply = _send(session, request, **options)
    if (cause := _cause.get(None)) and reply.status_code >= HTTPStatus.MULTIPLE_CHOICES:
        body = reply.content[:MAX_REPLY_BYTES]
        failure = http_failure(reply.status_code, reply.headers.get("Retry-After"), body)
        if failure.name == "throttled" and failure.retry_after is None:
            failure = replace(failure, retry_after=_THROTTLED_SECONDS)
        cause.note(failure)
    return reply


# Apprise has no hook for a reply, and nothing else here uses `requests`.
_send, Session.send = Session.send, _send_and_note  # type: ignore[method-assign, assignment]

_apprise_log = logging.getLogger("apprise")
_apprise_log.addFilter(_note_and_drop)
_apprise_log.propagate = False
# Some exceptions are logged at this level alone.
_apprise_log.setLevel(logging.DEBUG)
# It quotes the URL when it dislikes a reply.
logging.getLogger("urllib3").setLevel(logging.CRITICAL)
