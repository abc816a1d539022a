"""The JSON schemas of the API's parameters, bodies and replies. Later releases may add fields to a reply."""

from typing import Any

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
WHOLE: Schema = {"type": "integer"}
NUMBER: Schema = {"type": "number"}
FLAG: Schema = {"type": "boolean"}


def ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def optional(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "null"}]}


def listing(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def mapping(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": value}


def one_of(*words: str) -> Schema:
    return {"type": "string", "enum": list(words)}


def record(**fields: Schema) -> Schema:
    return {"type": "object", "properties": fields, "required": list(fields)}


def each(names: str, schema: Schema) -> dict[str, Schema]:
    return dict.fromkeys(names.split(), schema)


def text(most: int, description: str, example: str | None = None) -> Schema:
    return {"type": "string", "maxLength": most, "description": description} | (
        {"examples": [example]} if example else {}
    )


def whole(least: int, most: int, description: str) -> Schema:
    return {"type": "integer", "minimum": least, "maximum": most, "description": description}


def row(item: Schema, length: int, description: str) -> Schema:
    return listing(item) | {"minItems": length, "maxItems": length, "description": description}


def body(required: str = "", **fields: Schema) -> Schema:
    return {"type": "object", "properties": fields, "required": required.split(), "additionalProperties": False}


LINK_TYPE = one_of("client", "server", "service")
LINK_WORDS = text(8192, "The link, as the netconfig command takes it.", "profile 3g IN plr 1%")
LIFETIME = text(64, "A time such as 30s, 2hours or 1week.", "2hours")
FILES = mapping(TEXT) | {"maxProperties": 11, "description": "The texts of the files that are named, by name."}
MATCH = text(4096, "What an entry matches, as 'ipfw entry' takes it, in numbers.", "udp from 192.0.2.0/24 to any 53")

_LARGEST = 2**48
_SLIVER = text(64, "A uid, a user's name or a name from the policy.") | {"pattern": "^[A-Za-z0-9_][A-Za-z0-9_.@-]*$"}
PARAMETERS: dict[str, Schema] = {
    "sliver": _SLIVER | {"description": "For an administrator: the sliver to act for."},
    "sliver_name": _SLIVER,
    "link_id": text(16, "A link's id.") | {"pattern": "^[0-9a-f]{16}$"},
    "profile_name": text(64, "A profile's name.", "3g"),
    "topology_name": text(63, "A topology's name.", "ring") | {"pattern": "^[A-Za-z0-9][A-Za-z0-9_.-]*$"},
    "with_ended": FLAG | {"description": "Also list the sliver's that have ended."},
    "report_id": whole(0, _LARGEST, "A kept report's id."),
    "token_id": whole(0, _LARGEST, "A token's id."),
    "dry_run": FLAG | {"description": "Check the change, and do not make it."},
    "search": text(200, "Text to look for, in any letter case."),
    "action": text(40, "Only entries with this action.", "created"),
    "offset": whole(0, _LARGEST, "How many to skip."),
    "limit": whole(1, 200, "The most to return; 100 by default."),
    "before": whole(0, _LARGEST, "The `next` of the page before."),
    "since": whole(0, 2**40, "Leave out what is older, in Unix seconds."),
    "match": MATCH,
}
REQUIRED_PARAMETERS = frozenset({"match"})

_LINES = listing(TEXT)
_RULES = each("rules pipes", _LINES)
_FIGURES = {**each("down_bps up_bps", optional(WHOLE)), "round_trip_ns": WHOLE, **each("down_loss up_loss", NUMBER)}
_FIDELITY = one_of("ok", "degraded")
_VERDICT = {
    "fidelity": _FIDELITY,
    "fidelity_reasons": listing(TEXT),
    "unemulated": mapping(WHOLE),
    "episodes": listing(
        record(cause=TEXT, start=NUMBER, end=optional(NUMBER), packets=optional(WHOLE), worst_us=WHOLE)
    ),
    "gaps": listing(record(start=WHOLE, end=optional(WHOLE))),
}

REPLIES: dict[str, Schema] = {
    "Error": record(error=record(code=TEXT, message=TEXT)),
    "Document": {"type": "object"},
    "Pipe": record(
        options=TEXT,
        **each("seed bandwidth_bps mean_rate_bps", optional(WHOLE)),
        profile=optional(record(name=TEXT, origin=TEXT)),
        drops=mapping(WHOLE),
        trace=optional(
            record(
                phase=one_of("waiting", "playing", "ended", "missing"),
                state=optional(TEXT),
                entries=WHOLE,
                **each("position_ns length_ns rate_bps delay_ns", optional(WHOLE)),
                **each("started loss", optional(NUMBER)),
            )
        ),
        **each("underruns trace_memory_bytes", WHOLE),
        lateness_us=record(**each("p50 p99 max", WHOLE)),
        **each("delay_ns packets bytes carried_bytes overload_drops quota_drops unemulated delivered late", WHOLE),
        **each("marked duplicated corrupted reordered retries queued_packets queued_bytes held_packets", WHOLE),
    ),
    "Link": record(
        **each("id selector", TEXT),
        type=LINK_TYPE,
        **each("run expires tolerance_ns", optional(WHOLE)),
        **each("created counted_since round_trip_ns", WHOLE),
        matched=FLAG,
        **_VERDICT,
        problems=_LINES,
        pipes=mapping(ref("Pipe")),
    ),
    "OwnedLink": {"allOf": [ref("Link"), record(sliver=TEXT)]},
    "Links": record(links=listing(ref("OwnedLink")), total=WHOLE),
    "Change": record(
        action=TEXT,
        dry_run=FLAG,
        links=listing(ref("Link")),
        replaced=optional(ref("Link")),
        **each("commands notes", _LINES),
        reports=listing(WHOLE),
    ),
    "Setting": {"allOf": [ref("Change"), record(command=TEXT, delivers=optional(record(**_FIGURES)))]},
    "Series": record(now=NUMBER, times=listing(NUMBER), pipes=mapping(mapping(listing(optional(NUMBER))))),
    "Profile": record(
        **each("name origin description source", TEXT),
        pipes=mapping(TEXT),
        **_FIGURES,
        needs_rate=FLAG,
        problem=optional(TEXT),
    ),
    "Profiles": record(profiles=listing(ref("Profile"))),
    "ProfileChange": record(action=TEXT, dry_run=FLAG, profile=ref("Profile"), notes=_LINES),
    "Trace": record(
        **each("format text", TEXT),
        kind=one_of("deliveries", "series", "actions", "states"),
        sides=mapping(ref("Document")),
        notes=_LINES,
        preview=record(unit=one_of("s", "packet"), sides=mapping(mapping(optional(listing(optional(NUMBER)))))),
    ),
    "Report": record(
        **each("format release kernel sliver", TEXT),
        **each("id run ended", optional(WHOLE)),
        end=optional(TEXT),
        link=ref("Link"),
        **each("profiles tables changes", listing(ref("Document"))),
    ),
    "Reports": record(
        reports=listing(
            record(
                **each("id ended", WHOLE),
                run=optional(WHOLE),
                **each("type selector end", TEXT),
                fidelity=_FIDELITY,
                matched=FLAG,
            )
        )
    ),
    "Topology": record(
        **each("name sliver release kernel plan_sha256", TEXT),
        **each("created expires seed changes", WHOLE),
        ended=optional(WHOLE),
        end=optional(TEXT),
        size=record(**each("hosts routers edges pipes", WHOLE)),
        **_VERDICT,
        machines=listing(
            record(name=TEXT, state=one_of("here", "waiting", "ok", "lost"), **each("transit_ns outages", WHOLE))
        ),
        **each("packets bytes delivered late unroutable overload_drops quota_drops", WHOLE),
        drops=mapping(WHOLE),
        lateness_us=record(**each("p50 p99 max", WHOLE)),
    ),
    "LoadedTopology": {
        "allOf": [
            ref("Topology"),
            record(now_ms=WHOLE, loads=listing(row(WHOLE, 6, "Step, packets, bytes, drops, queued bytes, rate or 0."))),
        ]
    },
    "Topologies": record(topologies=listing(ref("Topology"))),
    "Layout": record(
        nodes=listing(
            record(
                **each("name address address6", TEXT),
                **each("host up", FLAG),
                position=optional(row(NUMBER, 2, "x and y, or longitude and latitude.")),
                machine=optional(TEXT),
            )
        ),
        edges=listing(record(ends=row(WHOLE, 2, "Places in `nodes`."), pipes=_LINES, **each("one_way up", FLAG))),
        radio=optional(record(range=NUMBER, options=TEXT)),
        geographic=FLAG,
        cross_traffic=listing(row(WHOLE, 3, "From, to and bits a second.")),
    ),
    "Usage": record(
        **each("name kind identity", TEXT),
        suspended=optional(TEXT),
        runs=WHOLE,
        **each("use load", mapping(WHOLE)),
        limits=mapping({"type": ["integer", "boolean"]}),
    ),
    "Slivers": record(
        slivers=listing({"allOf": [ref("Usage"), record(account=optional(TEXT))]}), total=WHOLE, node=mapping(WHOLE)
    ),
    "SliverChange": record(action=TEXT, dry_run=FLAG, sliver=ref("Usage")),
    "Audit": record(
        entries=listing(
            record(
                **each("id time", WHOLE),
                **each("caller_uid caller_pid token expires", optional(WHOLE)),
                **each("sliver action link settings", TEXT),
            )
        ),
        next=optional(WHOLE),
    ),
    "Token": record(
        **each("id created expires", WHOLE),
        kind=one_of("code", "session", "api"),
        name=TEXT,
        sliver=optional(TEXT),
        **each("administrator read_only", FLAG),
    ),
    "Tokens": record(tokens=listing(ref("Token"))),
    "Node": record(
        **each("hostname release kernel", TEXT),
        health=one_of("ok", "warning", "down"),
        engine=optional(record(**each("release attach", TEXT), realtime=FLAG, problems=_LINES)),
        engine_problem=optional(TEXT),
        links=WHOLE,
        use=optional(mapping(WHOLE)),
        token=ref("Token"),
    ),
    "Ruleset": record(
        administrator=record(**_RULES), dispatch=_LINES, slivers=listing(record(sliver=TEXT, **_RULES)), total=WHOLE
    ),
    "Entries": record(
        entries=listing(
            record(
                **each("match options", TEXT),
                counters=record(
                    drops=mapping(WHOLE),
                    lateness_us=record(**each("p50 p99 max", WHOLE)),
                    **each("packets bytes carried_bytes overload_drops unemulated underruns delivered late", WHOLE),
                    **each("marked duplicated corrupted reordered retries queued_packets queued_bytes", WHOLE),
                ),
            )
        ),
        total=WHOLE,
        **each("enabled persists", FLAG),
    ),
    "EntryChange": record(
        action=one_of("added", "changed", "deleted", "zeroed", "enabled", "disabled"), dry_run=FLAG, commands=_LINES
    ),
    "Fleet": record(
        nodes=listing(
            record(
                **each("name url", TEXT),
                health=one_of("ok", "warning", "down", "dead", "refused", "checking"),
                **each("problem release kernel", optional(TEXT)),
                links=optional(WHOLE),
            )
        )
    ),
}
