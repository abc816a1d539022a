"""Answers one request, whichever way it came in."""

import logging
import secrets
import sqlite3

from netconfigd.config import Config
from netconfigd.errors import RequestError, quote
from netconfigd.grammar import split_link
from netconfigd.identity import identify
from netconfigd.lifetime import parse_lifetime
from netconfigd.model import LINK_TYPES, Caller, Json, LinkKey
from netconfigd.pipes import ReadOptions, settle_pipes
from netconfigd.profiles import ProfileLibrary
from netconfigd.protocol import Request, decode_request, encode_refusal, encode_reply
from netconfigd.selector import parse_selector
from netconfigd.service import Context, Service

_SEED_BITS = 32

log = logging.getLogger(__name__)


class Handler:
    def __init__(self, config: Config, service: Service, read_options: ReadOptions) -> None:
        self._config = config
        self._service = service
        self._read_options = read_options
        self._profiles = ProfileLibrary(config.site_profile_dir)

    def answer(self, caller: Caller, line: bytes) -> bytes:
        """Return the reply to a request. No request makes this raise."""
        try:
            return encode_reply(self._dispatch(caller, decode_request(line)))
        except RequestError as error:
            return encode_refusal(error)
        except sqlite3.Error as error:
            log.error("the database failed on a request of uid %d: %s", caller.uid, error)
            message = f"netconfigd cannot use its database ({error}), so nothing was changed: tell the administrator"
            return encode_refusal(RequestError("storage_failed", message))
        except Exception:
            log.exception("a request of uid %d failed", caller.uid)
            message = "netconfigd met an error of its own: the administrator will find it in the log"
            return encode_refusal(RequestError("internal_error", message))

    def _dispatch(self, caller: Caller, request: Request) -> Json:
        grants_link = request.op in ("config", "refresh") or request.lifetime is not None
        owner = identify(caller, request.sliver, self._config, grants_link=grants_link)
        context = Context(caller, owner, request.dry_run)
        lifetime = None if request.lifetime is None else parse_lifetime(request.lifetime)
        default_lifetime = self._config.default_lifetime_seconds
        match request.op:
            case "config":
                return self._configure(context, request, lifetime or default_lifetime)
            case "refresh":
                return self._service.refresh(context, _link_key(request), lifetime or default_lifetime)
            case "reset":
                return self._service.reset(context, _link_key(request), lifetime)
            case "delete":
                return self._service.delete(context, _link_key(request))
            case "delete_all":
                return self._service.delete_all(context)
            case "show_links":
                return {"links": self._service.show_links(owner)}
            case "show_rules":
                return {"rules": self._service.show_rules(owner)}
            case "show_pipes":
                return {"pipes": self._service.show_pipes(owner)}
        raise AssertionError(f"the protocol let the op {request.op} through")

    def _configure(self, context: Context, request: Request, lifetime_seconds: int) -> Json:
        key = _link_key(request)
        settings = settle_pipes(
            split_link(request.words),
            find_profile=lambda name: self._profiles.find(name, request.profile_files),
            read_options=self._read_options,
            draw_seed=lambda: secrets.randbits(_SEED_BITS),
        )
        change = self._service.configure(context, key, settings, lifetime_seconds)
        if not settings:
            change["notes"].append("this link has neither IN nor OUT, so the traffic that it matches is not emulated")
        return change


def _link_key(request: Request) -> LinkKey:
    for link_type in LINK_TYPES:
        if request.type.lower() == link_type:
            return LinkKey(link_type, parse_selector(request.selector))
    raise RequestError("bad_link", f"unknown link type {quote(request.type)}: write client, server or service")
