"""Parquet's row groups are decoded as they are needed. test_tables.py covers the column types."""

import io
import os
import pickle
import threading
import time

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import stoker
from stoker.columns.parquet_reader import ColumnReader
from tests.support import assert_same, picture

ROWS = 600
TABLE = pa.table(
    {
        "id": np.arange(ROWS),
        "tokens": [list(range(row, row + row % 4)) for row in range(ROWS)],
        "meta": [{"a": {"b": [row], "c": str(row)}, "d": row % 2 == 0} for row in range(ROWS)],
        "a.b": [[[row, 1]] * (row // 300) for row in range(ROWS)],
        "text": pa.array([f"word {row % 7}" for row in range(ROWS)]).dictionary_encode(),
    }
)


def write(path, table=TABLE, rows=25, **options):
    parquet.write_table(table, path, rows, **options)
    return path


def batches(table, order, **options):
    dataset, collate = stoker.ArrayDataset(table), stoker.PadCollate()
    loader = stoker.DataLoader(dataset, 8, sampler=order, collate_fn=collate, **options)
    assert loader.explain().native
    return list(loader)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_block_shuffle_decodes_each_row_group_once(workers, tmp_path):
    files = write(tmp_path / "a", TABLE[:110]), write(tmp_path / "b", TABLE[110:], 35)
    table = stoker.open_table(files, cache="70kB")
    sources = table["id"]._parts[0].source, table["tokens"]._bounds._parts[0].source
    assert [source.decoder.chunks for source in sources] == [0, 0]
    order = list(stoker.BlockShuffleSampler(stoker.ArrayDataset(table), window=2))
    expected = batches(stoker.open_table(TABLE), order)
    assert_same(batches(table, order, num_workers=workers), expected)
    # A loader looks at the first list before it starts, to learn the size of a sample.
    assert [source.decoder.chunks for source in sources] == [5 + 14, 5 + 14 + 1]
    assert 60_000 < sources[0].cache.core.bytes <= 70_000
    pickled = pickle.dumps(table)
    assert len(pickled) < 10_000
    assert_same(batches(pickle.loads(pickled), order), expected)


def test_lists_have_values_offsets_and_casts(tmp_path):
    ours = stoker.open_table(write(tmp_path / "a"))["tokens"].astype("int32")
    expected = stoker.open_table(TABLE)["tokens"].astype("int32")
    assert_same(ours[7], expected[7])
    assert_same(ours.normalize(1, 2)[7], expected.normalize(1, 2)[7])
    assert_same(ours.lengths, expected.lengths)
    assert_same(np.asarray(ours.values), np.asarray(expected.values))
    for strategy in ("concat", "best_fit"):
        packed = (stoker.PackedSequences(each, 16, strategy) for each in (ours, expected))
        assert_same(*(list(stoker.DataLoader(each, 9)) for each in packed))


def test_pictures_need_only_their_row_groups(tmp_path):
    pictures, files = [picture(seed, 9, 7) for seed in range(6)], []
    for each in pictures:
        each.save(file := io.BytesIO(), "PNG")
        files.append({"bytes": file.getvalue(), "path": None})
    column = stoker.open_table(write(tmp_path / "a", pa.table({"image": files}), 2))["image"][
        "bytes"
    ]
    images = stoker.Images(column)
    assert stoker.BlockShuffleSampler(images).block_size == 2
    [batch] = stoker.DataLoader(images, batch_sampler=[[3, 2]], num_workers=2)
    assert_same(batch, np.stack([pictures[3], pictures[2]]))
    assert column._bounds._parts[0].source.decoder.chunks == 1


@pytest.mark.parametrize("statistics", [True, False])
@pytest.mark.parametrize(
    ("data", "value", "filled"),
    [
        ([1, 2, 3, None], -1, -1),
        (["a", "b", "c", None], "", ""),
        ([[1], [], [3], None], [4], [4]),
        ([[1], [], [3], [5, None]], 0, [5, 0]),
    ],
)
def test_a_null_is_an_error_unless_it_is_filled(data, value, filled, statistics, tmp_path):
    path = write(tmp_path / "a", pa.table({"x": data}), 2, write_statistics=statistics)
    table = stoker.open_table(path)
    with pytest.raises(ValueError, match=r"'x'.* row 3\b.*fill_null"):
        table["x"][3]
    for each in (table.fill_null(value), pickle.loads(pickle.dumps(table)).fill_null({"x": value})):
        assert [np.asarray(each["x"][row]).tolist() for row in range(4)] == [*data[:3], filled]


def test_odd_tables(tmp_path):
    assert len(stoker.open_table(write(tmp_path / "a", TABLE[:0]))["tokens"]) == 0
    tensors = np.arange(24, dtype=np.int16).reshape(4, 2, 3)
    data = {
        "words": [["a"]] * 4,
        "uneven": [[[1]], [[2]], [[3, 4]], [[5, 6]]],
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(tensors),
    }
    table = stoker.open_table(write(tmp_path / "b", pa.table(data), 2))
    assert_same(np.asarray(table["tensor"]), tensors)
    with pytest.raises(TypeError, match="column 'words' cannot be read"):
        table["words"][0]
    with pytest.raises(ValueError, match=r"'uneven' .*differ in length"):
        table["uneven"][2]


def test_damaged_and_changed_files_are_named(tmp_path):
    path = write(tmp_path / "a.parquet")
    with path.open("r+b") as file:
        file.seek(parquet.read_metadata(path).row_group(1).column(0).data_page_offset)
        file.write(b"\xff" * 20)
    column = stoker.open_table(path)["id"]
    with pytest.raises(OSError, match=r"a\.parquet: row group 1 of column 'id'"):
        column[30]
    os.truncate(path, 100)
    with pytest.raises(OSError, match=r"a\.parquet: the file was changed"):
        column[500]


def test_lists_of_one_length_take_a_mean_for_each_place(tmp_path):
    path = write(tmp_path / "a", pa.table({"x": [[1, 2], [3, 6], [5, 6], [7]]}), 2)
    rows = stoker.open_table(path)["x"].astype("float32").normalize([1, 2], [2, 4])
    assert_same(np.asarray(rows[:2]), np.float32([[0, 0], [1, 1]]))
    with pytest.raises(ValueError, match="not all lists of column 'x'"):
        rows[2]


def test_a_loader_starts_while_another_thread_decodes_its_first_row_group(tmp_path, monkeypatch):
    column, has_begun = stoker.open_table(write(tmp_path / "a"))["tokens"], threading.Event()
    decode = ColumnReader.decode

    def slowly(reader, number):
        has_begun.set()
        time.sleep(0.3)
        return decode(reader, number)

    monkeypatch.setattr(ColumnReader, "decode", slowly)
    (other := threading.Thread(target=column.__getitem__, args=[0])).start()
    has_begun.wait()
    [batch] = stoker.DataLoader(column, batch_sampler=[[3]])
    other.join()
    assert batch.tolist() == [[3, 4, 5]]
    assert column._bounds._parts[0].source.decoder.chunks == 1
