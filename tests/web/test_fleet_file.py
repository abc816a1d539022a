import pytest

from netconfig_webui.fleet import Member, read_fleet

NODE = '[[nodes]]\nname = "one"\nurl = "https://one.example.org/netconfig/"\ntoken = "nc_a-b"\n'


def test_a_file_saved_on_windows_is_read(tmp_path):
    (tmp_path / "f").write_bytes(("\ufeff" + NODE.replace("\n", "\r\n")).encode())
    assert read_fleet(tmp_path / "f") == [Member("one", "https://one.example.org/netconfig", "nc_a-b")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NODE.replace("nodes", "node"), r"one \[\[nodes\]\] table"),
        (NODE.replace("token", "key"), "node 1 must have the keys"),
        (NODE + NODE.replace("https://", "javascript:"), "node 2 has a bad url"),
        (NODE.replace("nc_a-b", "a b"), "bad token"),
        (NODE * 2, "two nodes have one name"),
        (NODE.replace(".org", ".org:99999"), "out of range"),
        (NODE * 1001, "up to 1000"),
        ("name =", "line 1|end of document"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_refused_without_showing_a_token(tmp_path, text, message):
    (tmp_path / "f").write_text(text)
    with pytest.raises(ValueError, match=message) as refusal:
        read_fleet(tmp_path / "f")
    assert "nc_" not in str(refusal.value).replace(str(tmp_path), "")
