"""Tells a profile file's format from its content, and translates it if it is not ours."""

import os
import re

from netconfig.shared.errors import InvalidInputError, quote
from netconfig.shared.links.atc import translate_atc
from netconfig.shared.links.netem import Word, starts_netem, translate_netem
from netconfig.shared.text import MalformedError

MAX_PROFILE_BYTES = 16 * 1024

# Our TOML as text, or the keys that it would hold. The client cannot count on a TOML parser, so it passes that on.
Definition = str | dict[str, str | list[str]]

_DELAY_PROFILE_STARTS = ("name", "bw", "samples", "profile_no", "loss-level", "prob")
_IF_MEASURED = ". A recording is played with 'IN trace FILE', and 'netconfig fit' makes a profile of ping's output"
_TOML_KEY = re.compile(r"""\s*["']?[\w.-]+["']?\s*=""")


def translate_profile(path: str, text: str) -> Definition:
    try:
        return _translate(path, text)
    except MalformedError as error:
        raise InvalidInputError("bad_profile", f"profile {quote(path)} line {error.line}: {error}") from None


def _translate(path: str, text: str) -> Definition:
    bare_lines = [re.sub(r"(^|\s)#.*", "", line) for line in text.split("\n")]
    words = [Word(word, number) for number, line in enumerate(bare_lines, 1) for word in line.split()]
    opening = [word.text.lower() for word in words[:2]]
    is_json = text.lstrip().startswith("{")
    is_toml = not is_json and (not words or path.lower().endswith(".toml") or any(map(_TOML_KEY.match, bare_lines)))
    if not is_toml and (opening[0] in _DELAY_PROFILE_STARTS or opening == ["delay", "prob"]):
        # The engine reads the file itself, as a table. The ./ keeps its name from being taken for an option.
        return {"description": "A dummynet delay profile", "shared": ["airtime", f"./{os.path.basename(path)}"]}
    if len(text.encode()) > MAX_PROFILE_BYTES:
        message = f"profile {quote(path)} is larger than the limit of {MAX_PROFILE_BYTES} bytes: shorten it"
        raise InvalidInputError("bad_profile", message + ("" if is_toml else _IF_MEASURED))
    if is_json:
        return translate_atc(text)
    if is_toml:
        return text
    if starts_netem(opening[0]):
        return {"description": "netem options", "one-way": translate_netem(words)}
    raise MalformedError(
        words[0].line,
        f"{quote(words[0].text)} starts no kind of profile: write TOML such as "
        "in = \"bw 2Mbit/s delay 20ms\", ATC's JSON, netem's options or a dummynet delay profile" + _IF_MEASURED,
    )
