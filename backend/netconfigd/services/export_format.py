"""The export format. A refusal says, in `at`, which place of the document it is about, such as links/2/selector."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, get_args

from netconfig.shared.errors import NetconfigError, quote
from netconfig.shared.links.model import DIRECTIONS, Direction, ProfileOrigin
from netconfig.shared.record import Json
from netconfig.shared.text import MAX_FILE_BYTES
from netconfigd.access.request_limits import MAX_TABLE_FILES, MAX_TEXT_CHARACTERS, MAX_WORDS
from netconfigd.errors import RequestError
from netconfigd.model import Link, LinkKey, StoredProfile, link_key

FORMAT = "netconfig-export"
VERSION = 1
# No policy allows more of anything than this.
MAX_ENTRIES = 10_000


@dataclass(frozen=True)
class WantedPipe:
    words: list[str]
    # The fingerprint of the profile that it was once set from.
    profile: Json | None


@dataclass(frozen=True)
class WantedLink:
    key: LinkKey
    pipes: dict[Direction, WantedPipe]


@dataclass(frozen=True)
class WantedProfile:
    definition: Json
    # The names that the definition cites, to those of the document's tables.
    tables: dict[str, str]


@dataclass(frozen=True)
class Document:
    links: list[WantedLink]
    profiles: dict[str, WantedProfile]
    tables: dict[str, str]


def write_document(links: list[Link], profiles: list[StoredProfile], tables: dict[str, str]) -> Json:
    return {
        "format": FORMAT,
        "version": VERSION,
        "links": [_write_link(link) for link in links],
        "profiles": {
            profile.name: {"definition": profile.definition, "tables": profile.tables}
            for profile in sorted(profiles, key=lambda profile: profile.name)
        },
        "tables": dict(sorted(tables.items())),
    }


def read_document(document: Json) -> Document:
    if document.get("format") != FORMAT:
        raise _refusal("format", f'it is not an export, which has "format": "{FORMAT}"')
    if type(document.get("version")) is not int:
        raise _refusal("version", f'"version" must be a whole number, without quotes: write {VERSION}')
    if document["version"] != VERSION:
        raise _refusal("version", f"this release reads exports of version {VERSION}: use the release that wrote it")
    _object("", document, ("format", "version", "links", "profiles", "tables"))
    if not isinstance(listed := document.get("links"), list) or len(listed) > MAX_ENTRIES:
        raise _refusal("links", f'"links" must be a list of at most {MAX_ENTRIES}: write [] for none')
    links: dict[LinkKey, WantedLink] = {}
    for index, written in enumerate(listed):
        link = _read_link(f"links/{index}", written)
        if links.setdefault(link.key, link) is not link:
            raise _refusal(f"links/{index}", f"the link {quote(str(link.key))} is listed twice: keep one")
    tables = _object("tables", document.get("tables", {}))
    for name, text in tables.items():
        content = text.encode(errors="ignore") if isinstance(text, str) else None
        if content is None or len(content) > MAX_FILE_BYTES or content.decode() != text:
            raise _refusal(f"tables/{name}", f"a table must be UTF-8 text of at most {MAX_FILE_BYTES} bytes")
    profiles: dict[str, WantedProfile] = {}
    for name, written in _object("profiles", document.get("profiles", {})).items():
        if name.lower() in profiles:
            raise _refusal(f"profiles/{name}", f"the profile {quote(name)} is listed twice: keep one")
        profiles[name.lower()] = _read_profile(f"profiles/{name}", written, tables)
    return Document(list(links.values()), profiles, tables)


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Lay a refusal of bad input at a place in the document."""
    try:
        yield
    except NetconfigError as error:
        if not error.code.startswith("bad_") or "at" in error.details:
            raise
        if "file" in error.details:
            missing = quote(error.details["file"])
            raise _refusal(place, f'the table {missing} is not among "tables": add its text there') from None
        raise NetconfigError(error.code, error.message, at=place) from None


def _write_link(link: Link) -> Json:
    fingerprints = {(each["name"], each["origin"]): each for each in link.profiles}
    pipes: Json = {}
    for direction, pipe in link.pipes.items():
        pipes[direction] = {"options": pipe.settings.options}
        if use := pipe.settings.profile:
            unhashed = {"name": use.name, "origin": use.origin, "sha256": None}
            pipes[direction]["profile"] = fingerprints.get((use.name, use.origin), unhashed)
    return {"type": link.key.type, "selector": str(link.key.selector), "pipes": pipes}


def _read_link(place: str, written: object) -> WantedLink:
    link = _object(place, written, ("type", "selector", "pipes"))
    link_type, selector = (_text(f"{place}/{name}", link.get(name)) for name in ("type", "selector"))
    with blaming(f"{place}/type"):
        link_key(link_type, "any")
    with blaming(f"{place}/selector"):
        key = link_key(link_type, selector)
    sides = _object(f"{place}/pipes", link.get("pipes"), DIRECTIONS)
    if "shared" in sides and len(sides) > 1:
        raise _refusal(f"{place}/pipes", "shared cannot go with in or out: keep one or the other")
    return WantedLink(
        key, {side: _read_pipe(f"{place}/pipes/{side}", sides[side]) for side in DIRECTIONS if side in sides}
    )


def _read_pipe(place: str, written: object) -> WantedPipe:
    pipe = _object(place, written, ("options", "profile"))
    words = _text(f"{place}/options", pipe.get("options")).split()
    if len(words) > MAX_WORDS:
        raise _refusal(f"{place}/options", f"a pipe's options are at most {MAX_WORDS} words")
    if pipe.get("profile") is None:
        return WantedPipe(words, None)
    place += "/profile"
    profile = _object(place, pipe["profile"], ("name", "origin", "sha256"))
    name = _text(f"{place}/name", profile.get("name"))
    origin = profile.get("origin")
    digest = profile.get("sha256")
    if origin not in get_args(ProfileOrigin) or not (digest is None or re.fullmatch("[0-9a-f]{64}", f"{digest!s:.99}")):
        raise _refusal(place, '"profile" has an altered origin or sha256: leave it as it was exported, or remove it')
    return WantedPipe(words, {"name": name, "origin": origin, "sha256": digest})


def _read_profile(place: str, written: object, tables: Json) -> WantedProfile:
    profile = _object(place, written, ("definition", "tables"))
    cited = _object(f"{place}/tables", profile.get("tables", {}))
    if len(cited) > MAX_TABLE_FILES:
        raise _refusal(f"{place}/tables", f"a profile cites at most {MAX_TABLE_FILES} tables")
    for name in cited.values():
        if _text(f"{place}/tables", name) not in tables:
            raise _refusal(f"{place}/tables", f'the table {quote(name)} is not among "tables": add its text there')
    return WantedProfile(_object(f"{place}/definition", profile.get("definition")), cited)


def _object(place: str, value: object, keys: Collection[str] | None = None) -> dict[str, Any]:
    if not isinstance(value, dict) or len(value) > MAX_ENTRIES:
        raise _refusal(place, f"{quote(place)} must be an object in braces, with at most {MAX_ENTRIES} members")
    for key in value:
        if keys is not None and key not in keys:
            raise _refusal(f"{place}/{key}".lstrip("/"), f"unknown key {quote(key)}: the keys are {', '.join(keys)}")
    return value


def _text(place: str, value: object) -> str:
    if not isinstance(value, str) or len(value) > MAX_TEXT_CHARACTERS or not value.isprintable():
        raise _refusal(
            place, f"{quote(place)} must be plain text in quotes, of at most {MAX_TEXT_CHARACTERS} characters"
        )
    return value


def _refusal(place: str, message: str) -> RequestError:
    return RequestError("bad_file", message, at=place[:MAX_TEXT_CHARACTERS])
