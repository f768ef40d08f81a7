import io
import pickle

import numpy as np
import pytest
from safetensors.numpy import save as safetensors_bytes

import stoker
from tests.remote.kit import epoch, on_web
from tests.remote.servers import Trouble
from tests.support import assert_same

RANDOM = np.random.default_rng(0)
TABLE = RANDOM.random((50, 6, 5), np.float32)
# Rows too far apart to share a request, unless they are neighbours.
WIDE = RANDOM.integers(0, 256, (48, 100_000), np.uint8)


def npz_bytes(save=np.savez):
    save(file := io.BytesIO(), other=WIDE[:1], x=TABLE)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "contents", "options"),
    [
        ("a.npy", TABLE, {}),
        ("big-endian.npy", TABLE.astype(">f4"), {}),
        ("a.npz", npz_bytes(), {"key": "x"}),
        ("a.safetensors", safetensors_bytes({"x": TABLE, "y": WIDE[0]}), {"key": "x"}),
        ("a.bin", b"abc" + TABLE.tobytes(), {"dtype": "f4", "shape": (-1, 6, 5), "offset": 3}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_format_gives_the_batches_of_the_array(bucket, proxy, name, contents, options):
    url = bucket.put(name, contents)
    for source, workers in (url, 2), (on_web(url, proxy), 0):
        array = stoker.open_array(source, **options)
        assert_same(epoch(array, 25, num_workers=workers), epoch(TABLE, 25))


def test_views_casts_and_shards(bucket):
    array = stoker.open_array([bucket.put("0.npy", TABLE[:17]), bucket.put("1.npy", TABLE[17:])])
    for index in np.s_[3], np.s_[-1, 2], np.s_[::-3, 1:, ::-2], np.s_[:, -1, 0], np.s_[[40, 2, 2]]:
        assert_same(np.asarray(array[index]), TABLE[index])
    assert_same(np.asarray(array.astype("f8")), TABLE.astype("f8"))
    assert_same(np.asarray(array.normalize(0.5, 0.25)), (TABLE - 0.5) / 0.25)
    assert_same(np.asarray(array[:0]), TABLE[:0])
    assert_same(np.asarray(pickle.loads(pickle.dumps(array[5:]))), TABLE[5:])


def test_far_rows_and_a_long_run(bucket):
    array = stoker.open_array(bucket.put("wide.npy", WIDE))
    assert_same(np.asarray(array), WIDE)
    assert_same(np.asarray(array[::-7, 5:9]), WIDE[::-7, 5:9])


@pytest.mark.parametrize(
    ("name", "contents", "words"),
    [
        ("f.npy", np.asfortranarray(TABLE), "Fortran"),
        ("z.npz", npz_bytes(np.savez_compressed), "compressed"),
    ],
    ids=["fortran", "compressed"],
)
def test_an_array_without_whole_rows_is_loaded(bucket, proxy, name, contents, words):
    with pytest.warns(UserWarning, match=words):
        array = stoker.open_array(bucket.put(name, contents), key="x" if "z" in name else None)
    proxy.reset()
    assert_same(np.asarray(array), TABLE)
    assert proxy.requests == []


def test_windows_and_ragged_sequences(bucket):
    tokens, offsets = np.arange(30_000, dtype=np.uint16), np.array([0, 0, 9, 20_000, 30_000])
    url = bucket.put("tokens.npy", tokens)
    assert_same(
        epoch(stoker.Windows(url, 4000, 3000), 4, num_workers=2),
        epoch(stoker.Windows(tokens, 4000, 3000), 4),
    )
    ragged = stoker.Ragged(url, bucket.put("offsets.npy", offsets))
    assert_same(
        epoch(ragged, 4, collate_fn=list), epoch(stoker.Ragged(tokens, offsets), 4, collate_fn=list)
    )


def test_opening_reads_only_the_header(bucket, proxy):
    array = stoker.open_array(url := bucket.put("wide.npy", WIDE))
    assert array.shape == WIDE.shape
    assert url in repr(array)
    assert sum(request.sent for request in proxy.requests) <= 16 << 10


def test_neighbours_share_a_request(bucket, proxy):
    array = stoker.open_array(bucket.put("wide.npy", WIDE))
    proxy.reset()
    assert_same(list(stoker.DataLoader(array, 16, num_workers=2)), np.split(WIDE, 3))
    assert len(proxy.requests) == 3


@pytest.mark.parametrize(("workers", "at_once"), [(0, 6), (2, 24)])
def test_the_reads_of_all_queued_batches_are_in_flight_together(bucket, proxy, workers, at_once):
    array = stoker.open_array(bucket.put("wide.npy", WIDE))
    proxy.reset(lambda request: proxy.wait_for(lambda: proxy.most_in_flight >= at_once))
    loader = stoker.DataLoader(array, 6, sampler=range(0, 48, 2), num_workers=workers)
    assert_same(np.concatenate(list(loader)), WIDE[::2])
    assert (proxy.most_in_flight, len(proxy.requests)) == (at_once, 24)
    assert sum(request.sent for request in proxy.requests) < 1.3 * WIDE[::2].nbytes


def test_the_bytes_that_wait_are_bounded(proxy):
    """The first row never comes, so nothing that arrives after it is used up."""
    rows, row = 150, bytes(2 << 20)

    def serve_zeros(request):
        if request.method == "HEAD":
            return Trouble(status=200, body=bytes(rows * len(row)))
        first, last = map(int, request.headers["range"].removeprefix("bytes=").split("-"))
        place = ("Content-Range", f"bytes {first}-{last}/{rows * len(row)}")
        hangs = first == 0 and last + 1 == len(row)
        return Trouble(status=206, body=row[: last + 1 - first], headers=[place], hangs=hangs)

    proxy.reset(serve_zeros)
    array = stoker.open_array(f"{proxy.url}/zeros.bin", dtype="u1", shape=(rows, -1))
    proxy.reset(serve_zeros)
    batches = iter(stoker.DataLoader(array, rows, num_workers=1, timeout=0.2))
    proxy.wait_for(lambda: len(proxy.requests) >= 128 and len(proxy.in_flight) == 1)
    with pytest.raises(RuntimeError, match="timed out"):
        next(batches)
    assert len(proxy.requests) in (128, 129)


def test_bad_input_is_named(bucket, proxy, tmp_path):
    with pytest.raises(FileNotFoundError, match=f"{bucket.url}/none.npy: no such object"):
        stoker.open_array(f"{bucket.url}/none.npy")
    with pytest.raises(ValueError, match=r"empty\.npy: it has no \.npy"):
        stoker.open_array(bucket.put("empty.npy", b""))
    np.save(tmp_path / "local.npy", TABLE)
    cut = bucket.put("cut.npy", (tmp_path / "local.npy").read_bytes()[:-1])
    with pytest.raises(ValueError, match=r"cut\.npy: the file is too short"):
        stoker.open_array(cut)
    with pytest.raises(ValueError, match="either URLs or local paths"):
        stoker.open_array([cut, tmp_path / "local.npy"])
    with pytest.raises(ValueError, match="no valid bucket name"):
        stoker.open_array("s3:///a.npy")
    proxy.reset(lambda request: Trouble(ignores_range=True))
    with pytest.raises(OSError, match="does not serve ranges"):
        stoker.open_array(on_web(cut, proxy))


def test_an_outage_in_a_header_is_not_called_damage(bucket, proxy):
    url = bucket.put("a.npz", npz_bytes())
    proxy.reset(lambda request: Trouble(status=503) if len(proxy.requests) > 2 else None)
    with pytest.raises(ConnectionError, match="503"):
        stoker.open_array(url, key="x")


def test_mixtures_of_packed_rows_and_sliced_windows(bucket):
    def mixture(tokens):
        documents = stoker.Ragged(tokens, [0, 9, 150, 400])
        packed = [stoker.PackedSequences(documents, 64, each) for each in ("concat", "best_fit")]
        windows = stoker.Windows(tokens, 32, groups=documents.offsets)
        slices = stoker.Mix([windows[:, ::2], windows[:, 16:]], [1, 1], 12)
        return stoker.StackDataset(stoker.Mix(packed, [1, 1], 12), slices)

    tokens = np.arange(400, dtype=np.uint16)
    remote = stoker.open_array(bucket.put("tokens.npy", tokens))
    assert_same(epoch(mixture(remote), 4, num_workers=2), epoch(mixture(tokens), 4))
    with pytest.raises(ValueError, match="needs a local array"):
        stoker.Patches(remote, 8)
