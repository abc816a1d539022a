"""The table of operations. A view gets only parameters and a body that fit their schemas."""

import inspect
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import fastjsonschema
from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from netconfig import InvalidInputError
from netconfig.shared.errors import quote
from netconfig.shared.record import Record
from netconfig_webui import auth
from netconfig_webui.api.conditions import read_condition
from netconfig_webui.api.schemas import PARAMETERS, Schema, schema_of

PREFIX = "/api/v1"

View = Callable[..., ResponseReturnValue]


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    view: View
    # A schema's name, or a media type other than JSON.
    reply: str
    query: tuple[str, ...]
    body: Schema | None
    may_create: bool

    @cached_property
    def required_parameters(self) -> set[str]:
        """Return those of the query for which the view has no default."""
        parameters = inspect.signature(self.view).parameters
        return {
            name for name in self.query if name in parameters and parameters[name].default is inspect.Parameter.empty
        }

    @property
    def path_parameters(self) -> list[str]:
        return re.findall(r"{(\w+)}", self.path)

    @cached_property
    def is_conditional(self) -> bool:
        """Say whether it heeds If-Match, as a view does that has the parameter `if_match`."""
        return "if_match" in inspect.signature(self.view).parameters

    @property
    def for_administrators(self) -> bool:
        return self.path.startswith("/admin/")


blueprint = Blueprint("api", __name__, url_prefix=PREFIX)
OPERATIONS: list[Operation] = []

_CHECKS = {name: fastjsonschema.compile(schema) for name, schema in PARAMETERS.items()}
_WITHIN_A_SLIVER = {"link_id": ("a link's id", "links"), "topology_name": ("a topology's name", "topologies")}


def operation(
    route: str, reply: str | type[Record], query: str = "", body: Schema | None = None, *, may_create: bool = False
) -> Callable[[View], View]:
    """`route` is like "GET /links/{link_id}", and `query` names parameters. The view's docstring is the summary."""

    def register(view: View) -> View:
        method, path = route.split()
        if not isinstance(reply, str):
            schema_of(reply)
        entry = Operation(
            method,
            path,
            view,
            reply if isinstance(reply, str) else reply.__name__,
            tuple(query.split()),
            body,
            may_create,
        )
        check_body = body and fastjsonschema.compile(body)

        def serve(**in_path: str) -> ResponseReturnValue:
            if entry.for_administrators:
                auth.require_administrator()
            arguments = {name: _read_parameter(name, text) for name, text in (in_path | _query(entry)).items()}
            for name, (what, listed) in _WITHIN_A_SLIVER.items():
                if name in arguments and "sliver" not in arguments and auth.who().administrator:
                    advice = f"add ?sliver=NAME, from the list of {listed}"
                    raise _refusal(f"{what} means nothing outside its sliver: {advice}")
            if entry.is_conditional:
                arguments["if_match"] = read_condition()
            elif method != "GET" and read_condition() is not None:
                raise _refusal("this change cannot be made conditional: leave out If-Match and If-None-Match")
            return view(**arguments, **(_read_body(check_body) if check_body else {}))

        OPERATIONS.append(entry)
        blueprint.add_url_rule(path.replace("{", "<").replace("}", ">"), view.__name__, serve, methods=[method])
        return view

    return register


def _query(entry: Operation) -> dict[str, str]:
    for name, values in request.args.lists():
        # A misspelt dry_run must not make a change.
        if name not in entry.query:
            raise _refusal(f"unknown parameter {quote(name)}: this takes {', '.join(entry.query) or 'none'}")
        if len(values) > 1:
            raise _refusal(f"the parameter {name} is given twice: keep one")
    for name in entry.required_parameters.difference(request.args):
        raise _refusal(f"the parameter {name} is missing: add ?{name}=...")
    return request.args.to_dict()


def _read_parameter(name: str, text: str) -> Any:
    value: object = text
    if PARAMETERS[name]["type"] == "integer" and re.fullmatch("-?[0-9]{1,20}", text):
        value = int(text)
    elif PARAMETERS[name]["type"] == "boolean":
        value = {"true": True, "false": False}.get(text.lower(), text)
    return _checked(name, _CHECKS[name], value)


def _read_body(check: Callable[[object], Any]) -> Mapping[str, Any]:
    if (content := request.get_data()) and request.mimetype != "application/json":
        raise _refusal("the body must be JSON: send 'Content-Type: application/json'")
    try:
        body = json.loads(content or "{}")
    except (ValueError, RecursionError):
        raise _refusal("the body is not valid JSON: check its quotes and commas") from None
    checked: Mapping[str, Any] = _checked("body", check, body)
    return checked


def _checked(name: str, check: Callable[[object], Any], value: object) -> Any:
    try:
        return check(value)
    except fastjsonschema.JsonSchemaValueException as error:
        problem = ascii(error.message.replace("data", name, 1)[:300])[1:-1]
        raise _refusal(f"{problem}: see {PREFIX}/openapi.json") from None


def _refusal(message: str) -> InvalidInputError:
    return InvalidInputError("bad_request", message)
