import errno

import pytest

from covary.files import replacing


def test_a_full_disk_is_reported_with_the_file_and_leaves_the_old_content(tmp_path):
    (path := tmp_path / "scored.csv").write_text("old")
    with pytest.raises(OSError, match=r"No space left.*scored\.csv"), replacing(path):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"
