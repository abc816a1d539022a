"""The policy file, and the limits that it sets."""

import time
from pathlib import Path

import pytest

from netconfig import NotPermittedError
from netconfigd.access.config import Definition, load_config, parse_config
from tests.backend.builders import START_MS

TEXT = """\
min_uid = 500
allowed_system_users = ["www-data", 33]
default_lifetime = "2hours"
reserved_ports = ["9000-9100", 8080]
hook = "/bin/true"
[node]
memory = "1.5GiB"
disk = "100 MB"
[limits]
stored_bytes = 1000
[slivers.box]
cgroup = "/a/b/"
links = 3
"""


@pytest.mark.parametrize("encode", [str.encode, lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode()])
def test_the_file_sets_the_policy(tmp_path, encode):
    file = tmp_path / "netconfigd.toml"
    file.write_bytes(encode(TEXT))
    config = load_config(file)
    assert (config.min_uid, config.allowed_system_users, config.default_lifetime) == (500, {"www-data", "33"}, 7200)
    assert (config.reserved_ports, config.hook) == ("8080,9000-9100", ("/bin/true",))
    assert (config.memory, config.disk, config.limits.stored_bytes) == (3 << 29, 100 << 20, 1000)
    assert (config.definitions, config.by_sliver) == ({"box": Definition("box", cgroup="/a/b")}, {"box": {"links": 3}})
    assert config.site_profile_dir == tmp_path / "profiles"


@pytest.mark.parametrize(
    ("text", "size", "warns"),
    [
        ("1MB", 2**20, False),
        ("1MiB", 2**20, False),
        ("64K", 2**16, False),
        # The first release took these, so they must not stop a node from starting.
        ("64Mb", 2**26, True),
        ("64mib", 2**26, True),
        ("64 MIB", 2**26, True),
        ("134MB", 2**27, True),
    ],
)
def test_a_size_means_what_it_does_in_a_link(caplog, text, size, warns):
    assert parse_config(f'[limits]\nstored_bytes = "{text}"', Path("netconfigd.toml")).limits.stored_bytes == size
    assert (f"is taken as {size} bytes" in caplog.text) == warns


def test_the_manuals_example_is_a_policy():
    manual = (Path(__file__).parents[2] / "docs/policy.md").read_text()
    assert parse_config(manual.split("```toml\n")[1].split("```")[0], Path("netconfigd.toml")).definitions


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot read"),
        ("min_uid 5", "line 1"),
        ("minuid = 5", "unknown setting 'minuid': did you mean min_uid"),
        ("min_uid = true", "min_uid must be a number"),
        ('allowed_system_users = "root"', "must be a list"),
        ("default_lifetime = 90", "must be a time in quotes"),
        ('default_lifetime = "90"', "has no unit"),
        ("reserved_ports = [70000]", "out of range"),
        ('reserved_ports = ["any"]', "list the ports"),
        ('hook = ["on-link"]', "full path"),
        ('hook_timeout = "30days"', "a day at most"),
        ('[limits]\nhook = "/bin/true"', "move it above the first heading"),
        ("[slivers.john.doe]\nlinks = 1", "name that has a dot in quotes"),
        ("[slivers.040001]\nlinks = 1", "write 40001"),
        ('[slivers.a]\ninterface = "veth0@if5"', "leads to the container"),
        ("min_uid =\u00a05", "no-break space"),
        ("limits = 5", r"\[limits\] must be a table"),
        ("[limits]\nlink = 5", r"unknown setting 'link' in \[limits\]: did you mean links"),
        ("[limits]\nlinks = -1", r"\[limits\] links must be a number from 0 to 4000"),
        ('[limits]\nstored_bytes = "129MiB"', "from 0 to 134217728"),
        ('[limits]\nallowed = "no"', "true or false"),
        ('[node]\nmemory = "2Gbit"', 'a size such as "64MiB"'),
        ("[groups.staff]\nuid = 5", r"unknown setting 'uid' in \[groups.staff\]"),
        ("[groups]\nlinks = 5", r"\[groups.links\] must be a table"),
        ('[slivers."a b"]', "not a sliver's name"),
        ("[slivers.a]\nuid = 0", "from 1 to"),
        ("[slivers.1000]\nuid = 5", "stands for a uid already"),
        ('[slivers.a]\nuid = 5\ninterface = "v"', "keep one"),
        ('[slivers.a]\ninterface = "lo"', "leads to the container"),
        ('[slivers.a]\ninterface = "v memory 1"', "leads to the container"),
        ('[slivers.a]\ncgroup = "/"', "as /proc/PID/cgroup gives it"),
        ('[slivers.a]\ncgroup = "/sys/fs/cgroup/a"', "as /proc/PID/cgroup gives it"),
        ('[slivers.a]\ncgroup = "/a"\n[slivers.b]\ncgroup = "/a/"', "is a's already"),
        ("#" * (2**20 + 1), "larger than the limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused_by_name(tmp_path, text, message):
    file = tmp_path / "netconfigd.toml"
    if text is not None:
        file.write_text(text)
    with pytest.raises(ValueError, match=message) as refusal:
        load_config(file)
    assert str(file) in str(refusal.value)


@pytest.mark.parametrize(
    ("policy", "selector", "lifetime", "message"),
    [
        ("limits.links = 1", "81", None, r"you have 1 links, this would make 2, and the limit \(links\) is 1"),
        ("limits.selector_entries = 3", "1,3@::1", None, r"have 1 port.* make 4.*\(selector_entries\) is 3"),
        ('limits.max_lifetime = "1h"', "81", "2h", r"lifetime of 2 h, and the limit \(max_lifetime\) is 1 h"),
        ("", "81", "31days", "is 30 d"),
    ],
)
def test_a_refusal_names_the_limit_and_the_use(backend, alice, bob, database, policy, selector, lifetime, message):
    backend.set_policy(policy)
    alice.configure("client", 80, "IN delay 1")
    before = list(database.iterdump())
    with pytest.raises(NotPermittedError, match=message):
        alice.configure("client", selector, "IN delay 1", lifetime=lifetime)
    assert list(database.iterdump()) == before
    assert bob.configure("client", selector, "IN delay 1").action == "created"


def test_a_stricter_policy_takes_nothing_away_and_lets_nothing_grow(backend, alice):
    for port in (1, 2, 3):
        alice.configure("client", port, "IN delay 1")
    backend.set_policy('[limits]\nlinks = 1\nmax_lifetime = "1min"')
    assert alice.configure("client", 1, "IN delay 2").links[0].expires == START_MS // 1000 + 60
    alice.delete("client", 2)
    with pytest.raises(NotPermittedError, match="you have 2 links"):
        alice.configure("client", 2, "IN delay 1")


def test_a_change_may_keep_an_expiry_that_the_policy_would_no_longer_give(backend, alice):
    expires = alice.configure("client", 1, "IN delay 1", lifetime="1h").links[0].expires
    backend.set_policy('limits.max_lifetime = "1min"')
    backend.now_ms += 1000
    assert alice.configure("client", 1, "IN delay 2", lifetime="1h").links[0].expires == expires
    for port, lifetime in ((1, "61min"), (2, "1h")):
        with pytest.raises(NotPermittedError, match="max_lifetime"):
            alice.configure("client", port, "IN delay 3", lifetime=lifetime)


def test_a_temporary_link_puts_the_old_one_back_under_a_stricter_policy(backend, alice):
    backend.now_ms = time.time_ns() // 1_000_000
    alice.configure("client", 1, "IN delay 9", lifetime="1day")
    backend.set_policy('limits.max_lifetime = "1h"')
    with alice.temporary_link("client", 1, "IN delay 500"):
        pass
    assert alice.links()[0].pipes["in"].delay_ns == 9_000_000


def test_a_full_database_takes_no_more_links_but_lets_them_change_and_go(backend, alice):
    def fill():
        for port in range(1, 1000):
            alice.configure("client", port, "IN delay 1 OUT delay 1")

    backend.set_policy('node.disk = "256KiB"\nlimits.links = 1000')
    with pytest.raises(NotPermittedError, match=r"would hold \d+ bytes, and the limit \(disk\) is 262144"):
        fill()
    assert alice.configure("client", 1, "IN delay 2").action == "changed"
    assert len(alice.delete_all().links) > 50


def test_one_users_history_makes_room_for_anothers_link(backend, alice, bob, admin):
    bob.configure("client", 1, "IN delay 1")
    bob.delete_all()
    for _ in range(150):
        alice.configure("client", 1, "IN delay 1")
        alice.delete_all()
    backend.set_policy('node.disk = "256KiB"')
    with pytest.raises(NotPermittedError, match="disk"):
        bob.configure("client", 1, "IN delay 1")
    for _ in range(10):
        backend.core.admin.make_room()
    bob.configure("client", 1, "IN delay 1")
    assert (len(bob.reports()), len(admin.audit(40002).entries), 0 < len(alice.reports()) < 150) == (1, 3, True)


def test_a_link_that_its_quota_cannot_fill_says_so(backend, alice):
    backend.set_policy('limits.buffered_bytes = "1MiB"')
    assert alice.configure("client", 1, "IN bw 1Gbit/s delay 8ms").notes == []
    (note,) = alice.configure("client", 1, "IN bw 1Gbit/s delay 9ms").notes
    assert "holds 1.073 MiB in flight, and your limit (buffered_bytes) is 1 MiB" in note


def test_spilling_needs_a_quota_and_a_link_that_spills_already_may_stay(backend, alice):
    link = "OUT bw 1Mbit/s queue 500GB spill"
    with pytest.raises(NotPermittedError, match="ask the administrator to set spill_bytes"):
        alice.configure("client", 1, link)
    backend.set_policy('limits.spill_bytes = "1TiB"')
    assert f" spill {2**40}B " in alice.configure("client", 1, link).commands[0]
    backend.set_policy("")
    alice.refresh("client", 1)
    alice.configure("client", 2, "IN delay 1")
    with pytest.raises(NotPermittedError, match="spill_bytes"):
        alice.configure("client", 1, f"{link} delay 1s")


def test_what_a_spilling_link_holds_in_flight_is_set_against_the_spill_quota(backend, alice):
    backend.set_policy('limits.spill_bytes = "2GiB"')
    assert alice.configure("client", 1, "IN bw 1Gbit/s delay 10s spill").notes == []
    (note,) = alice.configure("client", 1, "IN bw 1Gbit/s delay 20s spill").notes
    assert "your limit (spill_bytes) is 2 GiB" in note
