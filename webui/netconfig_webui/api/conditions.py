"""Conditional changes. A thing's `revision` is its ETag, and the backend compares it within the change itself."""

from flask import request
from werkzeug.http import parse_etags, quote_etag

from netconfig import InvalidInputError
from netconfig.shared.operations import ABSENT, ANY_REVISION

IfMatch = list[str] | None


def read_condition() -> IfMatch:
    """Return the revisions that the request's headers accept."""
    if "If-None-Match" in request.headers:
        if request.headers["If-None-Match"].strip() != "*" or "If-Match" in request.headers:
            raise InvalidInputError("bad_request", "a change takes If-Match or 'If-None-Match: *', and nothing else")
        return [ABSENT]
    if "If-Match" not in request.headers:
        return None
    tags = parse_etags(request.headers["If-Match"])
    # A proxy that compresses marks our tags as weak.
    return [ANY_REVISION] if tags.star_tag else sorted(filter(None, tags.as_set(include_weak=True)))


def etag(revision: str | None) -> dict[str, str]:
    return {"ETag": quote_etag(revision)} if revision else {}
