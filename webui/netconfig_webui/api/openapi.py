"""The API's description of itself."""

from flask.typing import ResponseReturnValue

from netconfig import __version__
from netconfig_webui.api.operations import OPERATIONS, PREFIX, Operation, operation
from netconfig_webui.api.schemas import PARAMETERS, REPLIES, TEXT, Schema, one_of, ref

_FAILURES = {
    "400": "Something in the request is misspelt or out of range.",
    "401": "The token is missing, unknown, expired or revoked.",
    "403": "The token may not do this, or the sliver has reached a limit.",
    "404": "There is no such thing, of this sliver's.",
    "409": "The engine has no room for this change.",
    "412": "The thing is not as If-Match or If-None-Match says, so nothing was changed.",
    "413": "The body is over 6 MiB.",
    "429": "Too many requests, or too many failed logins. See Retry-After.",
    "503": "The backend, its engine or its database is out of service.",
}
_CONDITIONS = [
    {"name": name, "in": "header", "required": False, "schema": schema, "description": description}
    for name, schema, description in (
        ("If-Match", TEXT, "The ETag or `revision` that was read. The change is made only if that still holds."),
        ("If-None-Match", one_of("*"), "The change is made only if the thing does not exist."),
    )
]


@operation("GET /openapi.json", "Document")
def describe_api() -> ResponseReturnValue:
    """This document."""
    paths: dict[str, Schema] = {}
    for entry in OPERATIONS:
        paths.setdefault(PREFIX + entry.path, {})[entry.method.lower()] = _describe(entry)
    return {
        "openapi": "3.1.0",
        "info": {"title": "netconfig", "version": __version__},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": REPLIES,
            "responses": {status: _response(meaning, "Error") for status, meaning in _FAILURES.items()},
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer", "description": "netconfig login --token"}
            },
        },
    }


def _describe(entry: Operation) -> Schema:
    places = dict.fromkeys(entry.path_parameters, "path") | dict.fromkeys(entry.query, "query")
    described = {
        "operationId": entry.view.__name__,
        "summary": entry.view.__doc__,
        "tags": [entry.view.__module__.rpartition(".")[2]],
        "parameters": [
            {
                "name": name,
                "in": place,
                "required": place == "path" or name in entry.required_parameters,
                "schema": PARAMETERS[name],
            }
            for name, place in places.items()
        ]
        + (_CONDITIONS if entry.is_conditional else []),
        "responses": {
            "200": _response("Done.", entry.reply),
            **({"201": _response("Created.", entry.reply)} if entry.may_create else {}),
            **{status: {"$ref": f"#/components/responses/{status}"} for status in _FAILURES},
            "431": {"description": "The address and the headers together are over 32 KiB. The reply is plain text."},
        },
    }
    if entry.body:
        content = {"application/json": {"schema": entry.body}}
        return described | {"requestBody": {"required": bool(entry.body["required"]), "content": content}}
    return described


def _response(meaning: str, reply: str) -> Schema:
    media_type, schema = (reply, TEXT) if "/" in reply else ("application/json", ref(reply))
    return {"description": meaning, "content": {media_type: {"schema": schema}}}
