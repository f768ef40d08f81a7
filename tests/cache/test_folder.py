import errno
import os

import pytest

from stoker._util.cache_folder import CacheFolder


def test_the_folder_is_made_private_and_names_its_format(tmp_path):
    folder = CacheFolder(tmp_path / "new" / "place")
    assert os.stat(folder.path).st_mode & 0o777 == 0o700
    assert os.path.basename(folder.path).startswith("stoker-v1-")
    assert CacheFolder(tmp_path / "new" / "place").path == folder.path


def test_a_folder_that_others_can_open_is_refused(tmp_path):
    path = CacheFolder(tmp_path).path
    os.chmod(path, 0o755)
    with pytest.raises(PermissionError, match="only this user"):
        CacheFolder(tmp_path)
    os.rmdir(path)
    (tmp_path / "elsewhere").mkdir(0o700)
    os.symlink(tmp_path / "elsewhere", path)
    with pytest.raises(PermissionError, match="only this user"):
        CacheFolder(tmp_path)


def test_a_file_is_no_cache_dir(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError, match=r"cache_dir=.*not a folder"):
        CacheFolder(tmp_path / "file")


def test_a_write_that_fails_leaves_the_old_file(tmp_path):
    def until_full():
        yield b"new"
        raise OSError(errno.ENOSPC, "full")

    folder = CacheFolder(tmp_path)
    assert folder.read("index") is None
    assert folder.write("index", [b"o", memoryview(b"ld")])
    assert not folder.write("index", until_full())
    assert folder.read("index") == b"old"
    assert os.listdir(folder.path) == ["index"]
