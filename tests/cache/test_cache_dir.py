"""One cache for the ranks of a machine and for later runs."""

import errno
import fcntl
import os
import random
import shutil
import signal
import subprocess
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker._util import cache_store
from tests.cache.loaders import Crops, build, bytes_in, file_in, native, run_beside_uncached
from tests.support import assert_same, picture, python_command, run_python

ROOT = Path(__file__).parents[2]
PICTURE_BYTES = 400 * 300 * 3
# The table's first pages, which no budget counts.
FIXED_BYTES = 32 << 10
PRELUDE = """
    import sys
    from pathlib import Path
    from tests.cache.loaders import *
    paths, folder = sorted(Path(sys.argv[1]).iterdir()), sys.argv[2]
"""


def start(code, paths, folder):
    command = python_command(PRELUDE + code, paths[0].parent, folder)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, cwd=ROOT, text=True, **pipes)


@pytest.mark.parametrize(("cache", "pixels"), [(10**9, [16]), (2 * 10**6, [4, 5])])
def test_two_ranks_store_each_picture_once_under_one_budget(paths, tmp_path, cache, pixels):
    code = f"""
    print(flush=True), input()
    # Once nobody has the folder open, the next loader may evict entries before it comes to them.
    held = stoker._util.cache_store.open_store({cache}, folder)
    run_beside_uncached(native(paths), 2, cache={cache}, cache_dir=folder)
    print(flush=True), sys.stdin.read()
    """
    with start(code, paths, tmp_path) as first, start(code, paths, tmp_path) as second:
        for rank in (first, second):
            rank.stdout.readline()
        for rank in (first, second):
            print(file=rank.stdin, flush=True)
        for rank in (first, second):
            rank.stdout.readline()
        assert bytes_in(tmp_path) <= min(cache, 16.1 * PICTURE_BYTES) + FIXED_BYTES
        tiers = run_beside_uncached(native(paths), cache=cache, cache_dir=tmp_path)
    assert (first.returncode, second.returncode) == (0, 0)
    assert tiers["pixels"].entries in pixels
    assert tiers["pixels"].hit_rate + tiers["index"].hit_rate == 1


def test_a_later_run_serves_deferred_pictures_to_spawned_workers(paths, tmp_path):
    options = {"cache_dir": tmp_path, "multiprocessing_context": "spawn"}
    run_beside_uncached(Crops(paths), cache_dir=tmp_path)
    assert run_beside_uncached(Crops(paths), **options)["pixels"][1:] == (16, 1)


def test_changed_files_and_other_builds_get_no_old_pixels(tmp_path, monkeypatch):
    path, options = tmp_path / "picture.bmp", {"cache_dir": tmp_path / "cache"}
    for seed, hit_rate in [(0, 0), (None, 1), (1, 0), (None, 1)]:
        if seed is not None:
            picture(seed, 50, 50).save(path)
            os.utime(path, (0, 0))
        assert run_beside_uncached(native([path]), **options)["pixels"][1:] == (1, hit_rate)
    monkeypatch.setattr(cache_store, "_build", lambda: "another")
    assert run_beside_uncached(native([path]), **options)["pixels"].hit_rate == 0


def test_a_later_run_takes_the_room_that_it_needs(paths, tmp_path):
    options = {"cache": "3MB", "cache_dir": tmp_path}
    for half in (paths[:8], paths[8:]):
        assert run_beside_uncached(native(half), 2, **options)["pixels"].hit_rate > 0.4
        assert bytes_in(tmp_path) <= 3e6 + FIXED_BYTES
    run_beside_uncached(native(paths), cache="1MB", cache_dir=tmp_path)
    assert bytes_in(tmp_path) <= 1e6 + FIXED_BYTES


def overwrite(path):
    draws, size = random.Random(0), path.stat().st_size
    with path.open("r+b") as file:
        for _ in range(300):
            file.seek(draws.randrange(size - 8))
            file.write(draws.randbytes(8))


@pytest.mark.parametrize("cache", ["1GB", "200kB"])
@pytest.mark.parametrize("name", ["table", "entries"])
@pytest.mark.parametrize("damage", [overwrite, os.remove, lambda path: os.truncate(path, 5000)])
def test_damage_in_mid_run_changes_no_batch(paths, tmp_path, damage, name, cache):
    options = {"cache": cache, "cache_dir": tmp_path}
    cached, plain = build(native(paths), **options), build(native(paths))
    assert_same(list(cached), list(plain))
    damage(file_in(tmp_path, name))
    for _ in range(2):
        assert_same(list(cached), list(plain))
    del cached
    tiers = run_beside_uncached(native(paths), 2, **options)
    assert tiers["index"].hit_rate + tiers["pixels"].hit_rate >= 0.5


def test_writers_that_are_killed_or_stopped(paths, tmp_path):
    code = """
    import os
    # Each epoch finds the files changed, and so writes all entries again.
    while True:
        print(flush=True)
        for path in paths:
            os.utime(path)
        list(build(native(paths), cache="20MB", cache_dir=folder))
    """
    for delay in (0.004, 0.013, 0.03):
        with start(code, paths, tmp_path) as writer:
            try:
                writer.stdout.readline(), writer.stdout.readline()
                time.sleep(delay)
                writer.send_signal(signal.SIGSTOP)
                run_beside_uncached(native(paths), cache="20MB", cache_dir=tmp_path)
            finally:
                writer.kill()
        tiers = run_beside_uncached(native(paths), 2, cache="20MB", cache_dir=tmp_path)
        assert tiers["pixels"].hit_rate >= 0.5


def test_an_opener_that_never_finishes_holds_nobody_up(paths, tmp_path, monkeypatch):
    monkeypatch.setattr(cache_store, "_LOCK_SECONDS", 0.05)
    with file_in(tmp_path, "table").open("wb") as table:
        fcntl.flock(table, fcntl.LOCK_EX)
        assert run_beside_uncached(native(paths), cache_dir=tmp_path)["pixels"].entries == 0


@pytest.mark.parametrize("place", ["folder", "None"])
def test_a_disk_that_fills_up(paths, tmp_path, place):
    code = f"""
    import resource, warnings
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))
    print(run_beside_uncached(native(paths), 2, cache_dir={place})["pixels"].entries)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    with warnings.catch_warnings(record=True) as caught:
        print(run_beside_uncached(native(paths), cache_dir={place} and folder + "/new"))
    print(caught[0].message)
    """
    lines = run_python(PRELUDE + code, paths[0].parent, tmp_path, cwd=ROOT).splitlines()
    assert lines[:2] == ["2", "{}"]
    assert lines[2].endswith(f"no room for it ({os.strerror(errno.EFBIG)})")


def test_a_disk_that_is_smaller_than_the_budget(paths, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=2_300_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.warns(UserWarning, match="room for only 2 MB"):
        assert run_beside_uncached(native(paths), cache_dir=tmp_path)["pixels"].entries == 5


class Whole(Crops):
    def __getitem__(self, index):
        return np.asarray(Image.open(self.paths[index]).convert("RGB").resize((20, 20)))


def test_a_folder_of_format_1_is_read(tmp_path, monkeypatch):
    """The sample holds one picture's pixels and another's index, beside the two files."""
    monkeypatch.setattr(cache_store, "_build", lambda: "sample")
    with zipfile.ZipFile(Path(__file__).with_name("format-1.zip")) as sample:
        sample.extractall(tmp_path)
    for name in ("table", "entries"):
        (tmp_path / name).rename(file_in(tmp_path, name))
    dataset = Whole([tmp_path / "small.png", tmp_path / "large.jpg"])
    tiers = run_beside_uncached(dataset, cache="20kB", cache_dir=tmp_path)
    assert tiers["pixels"][1:] == tiers["index"][1:] == (1, 0.5)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"cache_dir": "cache"}, ValueError, "needs a budget"),
        ({"cache": "1GB", "cache_dir": True}, TypeError, "path of a folder"),
        ({"cache": "1GB", "cache_dir": ""}, ValueError, "local folder"),
        ({"cache": "1GB", "cache_dir": "s3://bucket/cache"}, ValueError, "local folder"),
        ({"cache": "1GB", "cache_dir": __file__}, NotADirectoryError, "not a folder"),
    ],
)
def test_bad_options(options, error, words):
    with pytest.raises(error, match=words):
        iter(stoker.DataLoader([1], **options))


def test_entries_are_made_again_however_often_they_are_damaged(paths, tmp_path):
    dataset = native(paths[:2])
    for _ in range(5):
        assert run_beside_uncached(dataset, 2, cache_dir=tmp_path)["pixels"].hit_rate == 0.5
        entries = file_in(tmp_path, "entries")
        entries.write_bytes(bytes(entries.stat().st_size))


def test_a_file_system_without_locks(paths, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "flock", refuse)
    with pytest.raises(OSError, match=r"cache_dir=.*cannot lock.*local disk"):
        iter(build(native(paths), cache="1GB", cache_dir=tmp_path))
