"""Answers one request, whichever way it came in."""

import logging
import secrets
import sqlite3

from netconfig.errors import NetconfigError, quote
from netconfig.resolve.grammar import split_link
from netconfig.resolve.options import ReadOptions
from netconfig.resolve.pipes import SEED_BITS, settle_pipes
from netconfigd.config import Config
from netconfigd.errors import RequestError
from netconfigd.identity import identify
from netconfigd.lifetime import parse_lifetime
from netconfigd.model import LINK_TYPES, Caller, Context, Json, LinkKey
from netconfigd.profile_service import ProfileService
from netconfigd.protocol import Request, decode_request, encode_refusal, encode_reply
from netconfigd.selector import parse_selector
from netconfigd.service import Service

log = logging.getLogger(__name__)


class Handler:
    def __init__(self, config: Config, service: Service, profiles: ProfileService, read_options: ReadOptions) -> None:
        self._config = config
        self._service = service
        self._read_options = read_options
        self._profiles = profiles

    def answer(self, caller: Caller, line: bytes) -> bytes:
        """Return the reply to a request. No request makes this raise."""
        try:
            return encode_reply(self._dispatch(caller, decode_request(line)))
        except NetconfigError as error:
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
            case "profile_list":
                return {"profiles": self._profiles.summaries(owner)}
            case "profile_show":
                return {"profile": self._profiles.show(owner, request.name, request.profile_files, request.files)}
            case "profile_add":
                return self._profiles.add(context, request.name, request.profile_files, request.files)
            case "profile_delete":
                return self._profiles.delete(context, request.name)
            case "profile_fetch":
                return self._profiles.fetch(owner, request.name)
            case "table_fetch":
                return {"text": self._profiles.find_table(owner, request.name)}
        raise AssertionError(f"the protocol let the op {request.op} through")

    def _configure(self, context: Context, request: Request, lifetime_seconds: int) -> Json:
        key = _link_key(request)
        owner, files = context.owner, request.files
        settled = settle_pipes(
            split_link(request.words),
            find_profile=lambda name: self._profiles.find(owner, name, request.profile_files, files),
            find_table=lambda name: self._profiles.find_table(owner, name) or files.get(name),
            read_options=self._read_options,
            draw_seed=lambda: secrets.randbits(SEED_BITS),
        )
        change = self._service.configure(
            context, key, settled, lifetime_seconds, with_replaced_tables=request.with_replaced_files
        )
        if not settled.pipes:
            change["notes"].append("this link has neither IN nor OUT, so the traffic that it matches is not emulated")
        return change


def _link_key(request: Request) -> LinkKey:
    for link_type in LINK_TYPES:
        if request.type.lower() == link_type:
            return LinkKey(link_type, parse_selector(request.selector))
    raise RequestError("bad_link", f"unknown link type {quote(request.type)}: write client, server or service")
