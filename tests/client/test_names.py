import socket

import pytest

from netconfig import Client, InvalidInputError
from netconfig.shared.names import resolve_selector


@pytest.fixture(autouse=True)
def known_names(monkeypatch):
    """Keeps the tests off the machine's resolver and its list of services."""

    def find_host(host, *_, **__):
        if host != "web.example":
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(0, 0, 0, "", (address, 0)) for address in ("192.0.2.1", "192.0.2.1", "fe80::1%eth0")]

    def find_service(name, protocol):
        ports = {("http", "tcp"): 80, ("ftp-data", "tcp"): 20, ("ntp", "udp"): 123}
        if (name, protocol) not in ports:
            raise OSError("service/proto not found")
        return ports[name, protocol]

    monkeypatch.setattr(socket, "getaddrinfo", find_host)
    monkeypatch.setattr(socket, "getservbyname", find_service)


@pytest.mark.parametrize(
    ("selector", "numeric"),
    [
        ("HTTP,ftp-data,ntp,1-9", "80,20,123,1-9"),
        ("udp/http", "udp/80"),
        ("any@web.example,10.0.0.0/8", "any@192.0.2.1,fe80::1,10.0.0.0/8"),
        ("80@[2001:db8::]/32,[::1]", "80@2001:db8::/32,::1"),
    ],
)
def test_names_become_numbers(selector, numeric):
    assert resolve_selector(selector) == numeric


@pytest.mark.parametrize("selector", ["70000", "80@10.1", "80@", "80,", "sctp/x", "web.example", "fe80::1", "a\0b"])
def test_other_mistakes_are_left_for_the_backend_to_name(selector):
    assert resolve_selector(selector) == selector


@pytest.mark.parametrize(
    ("selector", "code", "word"), [("htpp", "unknown_service", "htpp"), ("80@a.example", "unknown_host", "a.example")]
)
def test_unknown_names_are_refused(selector, code, word):
    with pytest.raises(InvalidInputError, match=f"'{word}'") as refusal:
        resolve_selector(selector)
    assert refusal.value.code == code


@pytest.mark.parametrize(
    ("euid", "sudo_uid", "given", "sliver"),
    [(0, "1000", None, "1000"), (0, "1000", "root", "0"), (0, "0", None, None), (1001, "1000", None, None)],
)
def test_only_root_under_sudo_acts_for_its_caller(monkeypatch, euid, sudo_uid, given, sliver):
    monkeypatch.setattr("os.geteuid", lambda: euid)
    monkeypatch.setenv("SUDO_UID", sudo_uid)
    assert Client(sliver=given).sliver == sliver
