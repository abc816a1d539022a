import os

import pytest

from netconfig import InvalidInputError
from netconfig.profile_file import MAX_PROFILE_BYTES, read_profile_file


def test_a_file_is_read_as_it_is(tmp_path):
    (tmp_path / "p").write_bytes(b'in = "delay 5"\r\n')
    assert read_profile_file(str(tmp_path / "p")) == 'in = "delay 5"\r\n'
    assert read_profile_file(str(tmp_path / "missing")) is None


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (os.mkfifo, "not a regular file"),
        (os.mkdir, "not a regular file"),
        (lambda path: path.symlink_to(path), "cannot be read"),
        (lambda path: path.write_bytes(b"#" * (MAX_PROFILE_BYTES + 1)), "larger than the limit"),
        (lambda path: path.write_text("in = ''", encoding="utf-16"), "save it as UTF-8"),
    ],
)
def test_unfit_files_are_refused(tmp_path, make, message):
    make(tmp_path / "p")
    with pytest.raises(InvalidInputError, match=message):
        read_profile_file(str(tmp_path / "p"))
