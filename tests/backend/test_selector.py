import pytest

from netconfigd.errors import RequestError
from netconfigd.selector import parse_selector


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        ("443,80", "80,443"),
        ("80,80,080", "80"),
        ("82,80-81,90-100,95-96", "80-82,90-100"),
        ("1-65535", "1-65535"),
        ("ANY", "any"),
        ("TCP/any", "tcp/any"),
        ("udp/53@10.0.0.5/32", "udp/53@10.0.0.5"),
        ("80@10.1.2.3/8", "80@10.0.0.0/8"),
        ("80@10.0.0.0/9,10.128.0.0/9,10.1.1.1", "80@10.0.0.0/8"),
        ("80@2001:DB8:0::1/32,192.0.2.1", "80@192.0.2.1,2001:db8::/32"),
        ("80@::ffff:192.0.2.1", "80@192.0.2.1"),
        ("80@0.0.0.0/0", "80@0.0.0.0/0"),
        ("80@::/0,0.0.0.0/0", "80"),
    ],
)
def test_equal_selectors_have_one_form(text, normal):
    assert str(parse_selector(text)) == normal
    assert parse_selector(normal) == parse_selector(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no ports"),
        ("@10.0.0.1", "has no ports"),
        ("tcp/", "has no ports"),
        ("80@", "no address after '@'"),
        ("10.0.0.0/8", "write any@ADDRESSES"),
        ("2001:db8::1", "write any@ADDRESSES"),
        ("sctp/80", "unknown protocol 'sctp'"),
        ("/80", "unknown protocol ''"),
        ("70000", "port 70000 is out of range: ports run from 1 to 65535"),
        ("0", "port 0 is out of range"),
        ("90-80", "write 80-90"),
        ("80,", "empty entry"),
        ("80:90", "'80:90' is not a port"),
        ("any,80", "write it alone"),
        ("http", "'http' is not a port"),
        ("\u0668\u0660", "is not a port"),
        ("9" * 5000, "is not a port"),
        ("80 sliver 2", "is not a port"),
        ("80@example.org", "'example.org' is not an address"),
        ("80@10.0.0.0/33", "up to /32"),
        ("80@010.0.0.1", "is not an address"),
        ("80@10.1", "is not an address"),
        ("80@fe80::1%eth0", "leave out the '%' part"),
        (",".join(map(str, range(1, 131, 2))), "65 ports, and the limit is 64"),
        ("80@" + ",".join(f"10.0.{n}.1" for n in range(65)), "65 addresses, and the limit is 64"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_selectors_are_refused(text, message):
    with pytest.raises(RequestError) as refusal:
        parse_selector(text)
    assert refusal.value.code == "bad_selector"
    assert message in str(refusal.value)
    assert len(str(refusal.value)) < 250
