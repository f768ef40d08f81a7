import io
import os
import pickle
import resource
import signal
import time
import tracemalloc

import numpy as np
import pytest
from PIL import ExifTags, Image

import stoker
from stoker.datasets.packed import open_packed
from tests.support import assert_same, make_folder, picture, seeded, training_recipe


def stored(pack):
    """Each file by its name, read with NumPy alone."""
    data, offsets = np.load(pack / "data.npy"), np.load(pack / "offsets.npy")
    names = np.load(pack / "names.npy").tobytes().split(b"\0")[:-1]
    files = [each.tobytes() for each in np.split(data, offsets[1:-1])]
    return dict(zip(map(os.fsdecode, names), files, strict=True))


def originals(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.glob("*/*")}


@pytest.mark.parametrize("workers", [0, 2])
def test_batches_equal_the_folders(command, folder, tmp_path, workers):
    assert command("pack", f"{folder}/", f"{tmp_path}/new/pack/").code == 0
    assert stored(tmp_path / "new/pack") == originals(folder)
    source = stoker.ImageFolder(folder, training_recipe())
    pack = pickle.loads(pickle.dumps(open_packed(tmp_path / "new/pack", training_recipe())))
    for name in ("classes", "class_to_idx", "targets"):
        assert getattr(pack, name) == getattr(source, name)
    ours, expected = (
        stoker.DataLoader(
            each, 5, True, num_workers=workers, generator=seeded(), worker_mode="native"
        )
        for each in (pack, source)
    )
    assert_same([*ours, *ours], [*expected, *expected])


def test_odd_names_survive(command, odd_names, tmp_path):
    assert command("pack", odd_names, tmp_path / "pack").code == 0
    assert stored(tmp_path / "pack") == originals(odd_names)
    assert open_packed(tmp_path / "pack").classes == stoker.ImageFolder(odd_names).classes


@pytest.mark.parametrize("options", [[], ["--max-side", 20]])
def test_bad_files_stop_the_pack_unless_skipped(command, damaged, tmp_path, options):
    refused = command("pack", damaged, tmp_path / "pack", "--json", *options)
    assert (refused.code, refused.json["written"], len(refused.json["bad_files"])) == (1, False, 5)
    assert os.listdir(tmp_path) == ["damaged"]
    skipped = command("pack", damaged, tmp_path / "pack", "--skip-bad", *options)
    assert (skipped.code, "5 left out" in skipped.out) == (0, True)
    assert open_packed(tmp_path / "pack").targets == [0, 0, 1, 1, 2, 2]


def test_no_check_copies_whatever_can_be_read(command, damaged, tmp_path):
    facts = command("pack", damaged, tmp_path / "pack", "--no-check", "--skip-bad", "--json").json
    assert [os.path.basename(each["path"]) for each in facts["bad_files"]] == [
        "gone.jpg",
        "pipe.jpg",
    ]
    assert stored(tmp_path / "pack")["ant/page.jpg"] == b"<html>404</html>"


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: os.symlink("nowhere", path)])
def test_nothing_is_overwritten(command, folder, tmp_path, make):
    make(tmp_path / "pack")
    before = os.lstat(tmp_path / "pack")
    result = command("pack", folder, tmp_path / "pack")
    assert (result.code, "exists already" in result.err) == (2, True)
    assert os.lstat(tmp_path / "pack") == before


def test_a_pack_cannot_become_a_class_of_its_folder(command, tmp_path):
    result = command("pack", make_folder(tmp_path, 3), tmp_path / "pack")
    assert (result.code, "lies inside" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("stop", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_an_interrupted_pack(command, start, slow_folder, folder, tmp_path, stop, code):
    process = start("pack", slow_folder, tmp_path / "pack")
    while not any(path.stat().st_size for path in tmp_path.glob("*/data.npy")):
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(stop)
    assert (process.communicate(), process.returncode) == (("", ""), code)
    if stop != signal.SIGKILL:
        assert os.listdir(tmp_path) == []
        return
    (draft,) = tmp_path.iterdir()
    with pytest.raises(FileNotFoundError, match="incomplete"):
        open_packed(draft)
    again = command("pack", folder, tmp_path / "pack")
    assert (again.code, f"{draft} is an unfinished pack" in again.err) == (0, True)


def test_a_failed_write_leaves_nothing(start, folder, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    process = start("pack", folder, tmp_path / "pack", preexec_fn=limit_file_size)
    assert (
        process.communicate()[1] == f"stoker: error: cannot write {tmp_path}/pack: File too large\n"
    )
    assert (process.returncode, os.listdir(tmp_path)) == (2, [])


def test_packing_streams(command, tmp_path):
    (tmp_path / "in/a").mkdir(parents=True)
    (tmp_path / "in/a/0.jpg").write_bytes(bytes(50_000))
    for number in range(1, 1000):
        os.link(tmp_path / "in/a/0.jpg", tmp_path / f"in/a/{number}.jpg")
    tracemalloc.start()
    facts = command(
        "pack", tmp_path / "in", tmp_path / "pack", "--no-check", "-j", 2, "--json"
    ).json
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < facts["bytes"] / 4 == 12_500_000


def test_max_side_leaves_small_files_alone(command, folder, tmp_path):
    facts = command("pack", folder, tmp_path / "pack", "--max-side", 150, "--json").json
    before, after = originals(folder), stored(tmp_path / "pack")
    for name, data in before.items():
        old, new = Image.open(io.BytesIO(data)), Image.open(io.BytesIO(after[name]))
        if max(old.size) <= 150:
            assert after[name] == data
        else:
            assert (new.format, new.size) == (
                old.format,
                (150, round(old.height * 150 / old.width)),
            )
    assert facts["shrunk"] == 11


def assert_shrinks_faithfully(command, root, **options):
    assert command("pack", root / "in", root / "pack", "--max-side", 40).code == 0
    source, pack = stoker.ImageFolder(root / "in", **options), open_packed(root / "pack", **options)
    for (old, _), (new, _) in zip(source, pack, strict=True):
        assert new.size == (old.width // 5, old.height // 5)
        expected = np.asarray(old, float).reshape(new.height, 5, new.width, 5, -1).mean((1, 3))
        error = np.abs(np.asarray(new).reshape(expected.shape) - expected).mean()
        assert error < 0.04 * expected.max()


def smooth(seed=0):
    return picture(seed, 18, 12).resize((200, 120), Image.Resampling.BICUBIC)


@pytest.mark.parametrize("upright", [False, True])
@pytest.mark.parametrize("ending", ["jpg", "png", "webp", "tif"])
def test_max_side_keeps_the_orientation(command, tmp_path, ending, upright):
    (tmp_path / "in/a").mkdir(parents=True)
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        smooth().save(tmp_path / f"in/a/{orientation}.{ending}", exif=exif)
    assert_shrinks_faithfully(command, tmp_path, exif_orientation=upright)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L"])
def test_max_side_keeps_colours_and_alpha(command, tmp_path, mode):
    (tmp_path / "in/a").mkdir(parents=True)
    for stored_as, ending in [("CMYK", "jpg"), ("L", "jpg"), ("P", "png"), ("1", "bmp")]:
        smooth().convert(stored_as).save(tmp_path / f"in/a/{stored_as}.{ending}")
    half_hidden = smooth()
    half_hidden.putalpha(smooth(1).convert("L").point(lambda value: 255 * (value > 128)))
    half_hidden.save(tmp_path / "in/a/alpha.png")
    assert_shrinks_faithfully(command, tmp_path, mode=mode)


def test_max_side_keeps_16_bits(command, tmp_path):
    (tmp_path / "in/a").mkdir(parents=True)
    Image.fromarray(np.asarray(smooth().convert("L"), np.uint16) * 200).save(
        tmp_path / "in/a/0.png"
    )
    assert_shrinks_faithfully(command, tmp_path, mode="I;16")
