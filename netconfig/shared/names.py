"""Turns service, host and user names into numbers, as the caller: the backend looks up no names.

Whatever does not look like a name is passed on untouched, for the backend to accept or refuse.
"""

import socket

from netconfig.shared.errors import InvalidInputError, quote

# The backend takes no more than this in one list, so a longer one is not worth its look-ups.
_MAX_LIST_ENTRIES = 64


def resolve_selector(selector: str) -> str:
    """Turn `tcp/https@example.org` into the likes of `tcp/443@192.0.2.1,2001:db8::1`."""
    head, at, addresses = selector.partition("@")
    if not selector.isprintable() or "." in head or ":" in head:
        return selector
    protocol, slash, ports = head.rpartition("/")
    port_list, address_list = ports.split(","), addresses.split(",")
    if max(len(port_list), len(address_list)) > _MAX_LIST_ENTRIES or protocol.lower() not in ("", "tcp", "udp"):
        return selector
    ports = ",".join(_resolve_service(port, protocol.lower()) for port in port_list)
    addresses = ",".join(_resolve_host(address) for address in address_list)
    return f"{protocol}{slash}{ports}{at}{addresses}"


def resolve_sliver(sliver: str | int) -> str:
    """Turn a user's name into a uid."""
    name = str(sliver)
    if name.isdigit():
        return name
    import pwd

    try:
        return str(pwd.getpwnam(name).pw_uid)
    except (KeyError, ValueError):
        return name


def _resolve_service(word: str, protocol: str) -> str:
    if word.lower() == "any" or not any(character.isalpha() for character in word):
        return word
    # A name is only a way to write a number, so udp/http is port 80 even where only tcp/http is listed.
    for listed_under in (protocol or "tcp", "tcp", "udp"):
        try:
            return str(socket.getservbyname(word.lower(), listed_under))
        except OSError:
            continue
    raise InvalidInputError(
        "unknown_service",
        f"{quote(word)} is not a port or a known service: write a number such as 80, a name from /etc/services, "
        "or any. Addresses go after '@'",
    )


def _resolve_host(word: str) -> str:
    if word.startswith("[") and "]" in word:
        return word[1:].replace("]", "", 1)
    if ":" in word or "/" in word or not any(character.isalpha() for character in word):
        return word
    try:
        found = socket.getaddrinfo(word, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "not a valid name"
        message = f"cannot resolve the host {quote(word)} ({cause}): check its spelling, or write its address"
        raise InvalidInputError("unknown_host", message) from None
    return ",".join(dict.fromkeys(str(address[0]).partition("%")[0] for *_, address in found))
