import datetime
import io
import os
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import feather, parquet

import stoker
from tests.support import assert_same, picture, run_python

ROWS = 23
RANDOM = np.random.default_rng(0)
LENGTHS = RANDOM.integers(0, 5, ROWS)
EXPECTED = {
    "small": np.arange(ROWS, dtype=np.int8),
    "big": np.arange(ROWS, dtype=np.uint64) + 2**63,
    "half": np.arange(ROWS, dtype=np.float16) / 3,
    "flag": RANDOM.random(ROWS) < 0.5,
    "flags": RANDOM.random((ROWS, 3)) < 0.5,
    "grid": RANDOM.random((ROWS, 2, 3), np.float32),
    "time": np.arange(ROWS).astype("M8[ms]"),
}
NAMES = [f"név {row}\0" * (row % 3) for row in range(ROWS)]
TOKENS = [list(range(row, row + length)) for row, length in enumerate(LENGTHS)]


def fixed(array):
    column = pa.array(array.ravel())
    for size in array.shape[:0:-1]:
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column


WHOLE = pa.table(
    {
        **{name: fixed(array) for name, array in EXPECTED.items()},
        "name": NAMES,
        "kind": pa.array(NAMES).dictionary_encode(),
        "tokens": pa.array(TOKENS, pa.list_(pa.int32())),
        "long": pa.array([[n % 3 == 0 for n in row] for row in TOKENS], pa.large_list(pa.bool_())),
        "point": [{"x": row, "tag": {"name": NAMES[row]}} for row in range(ROWS)],
    }
)
# Slices that start inside a byte of booleans, and an empty chunk.
PIECES = [WHOLE[:3], WHOLE[3:3], WHOLE[3:14], WHOLE[14:]]


def write(path, *tables, writer=pa.ipc.new_file):
    with writer(str(path), tables[0].schema) as file:
        for table in tables:
            file.write_table(table)
    return path


def compressed(folder):
    feather.write_feather(WHOLE, folder / "a.feather", compression="zstd", chunksize=5)
    return folder / "a.feather"


SOURCES = {
    "table": lambda folder: pa.concat_tables(PIECES),
    "batch": lambda folder: WHOLE.to_batches()[0],
    "file": lambda folder: write(folder / "a.arrow", *PIECES),
    "stream": lambda folder: write(folder / "a.arrow", *PIECES, writer=pa.ipc.new_stream),
    "compressed": compressed,
    "parquet": lambda folder: write(folder / "a", *PIECES, writer=parquet.ParquetWriter),
    "files": lambda folder: [write(folder / str(n), piece) for n, piece in enumerate(PIECES)],
    "mixed files": lambda folder: [
        write(folder / "a", WHOLE[:9], writer=parquet.ParquetWriter),
        str(write(folder / "b", WHOLE[9:])),
    ],
    "frame of arrow": lambda folder: WHOLE.to_pandas(types_mapper=pd.ArrowDtype),
}


def batch_of(columns, rows=None, **options):
    dataset = stoker.ArrayDataset(columns)
    rows = range(len(dataset)) if rows is None else rows
    loader = stoker.DataLoader(dataset, batch_sampler=[list(rows)], **options)
    assert loader.explain().native
    [batch] = loader
    return batch


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("pickled", [False, True])
def test_columns_keep_their_values_and_dtypes(source, pickled, tmp_path):
    table = stoker.open_table(SOURCES[source](tmp_path))
    table = pickle.loads(pickle.dumps(table)) if pickled else table
    assert list(table) == WHOLE.column_names
    rows = np.random.default_rng(1).permutation(ROWS)
    plain = {name: table[name] for name in [*EXPECTED, "name", "kind", "point"]}
    names = [NAMES[row] for row in rows]
    expected = {name: array[rows] for name, array in EXPECTED.items()}
    expected |= {"name": names, "kind": names, "point": {"x": rows, "tag": {"name": names}}}
    assert_same(batch_of(plain, rows, num_workers=int(pickled)), expected)

    [padded] = batch_of(table["tokens"], rows, collate_fn=stoker.PadCollate(-1))
    assert padded.dtype == np.int32
    assert [row[row >= 0].tolist() for row in padded] == [TOKENS[row] for row in rows]
    assert [row.tolist() for row in table["long"]] == WHOLE["long"].to_pylist()
    assert_same(table["tokens"].lengths, LENGTHS)
    assert table["point"][-1] == WHOLE["point"][-1].as_py()


def test_columns_slice_and_convert_like_arrays():
    table = stoker.open_table(pa.concat_tables(PIECES))
    for index in (np.s_[5:20], np.s_[::-2], np.s_[2:, 1]):
        assert_same(np.asarray(table["flags"][index]), EXPECTED["flags"][index])
    assert_same(batch_of(table["flags"].astype("f4")), [EXPECTED["flags"].astype("f4")])
    assert table["tokens"].astype("int64")[4].dtype == np.int64
    assert stoker.Ragged(table["small"], [0, 2, ROWS])[0].tolist() == [0, 1]
    for name in ("name", "point"):
        with pytest.raises(TypeError, match="astype"):
            table[name].astype("int64")


def test_less_common_types():
    tensors = np.arange(24, dtype=np.int16).reshape(4, 2, 3)
    table = {
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(tensors),
        "nested": tensors.tolist(),
        "view": pa.array(list("abcd"), pa.string_view()),
        "date": [datetime.date(2020, 1, day) for day in range(1, 5)],
        "digest": pa.array([b"ab"] * 4, pa.binary(2)),
        "bool8": pa.ExtensionArray.from_storage(pa.bool8(), pa.array([1, 0, 2, 1], pa.int8())),
    }
    expected = {
        "tensor": tensors[1:],
        "nested": tensors[1:].astype(np.int64),
        "view": list("bcd"),
        "date": np.array(table["date"][1:], "M8[ms]"),
        "digest": np.array([list(b"ab")] * 3, np.uint8),
        "bool8": np.array([False, True, True]),
    }
    assert_same(batch_of(stoker.open_table(pa.table(table)[1:])), expected)


@pytest.mark.parametrize("rows", [1, 8, 9])
def test_a_files_last_chunk_may_have_few_booleans(rows, tmp_path):
    flags = np.arange(64 + rows) % 3 == 1
    path = write(tmp_path / "a", pa.table({"a": flags[:64]}), pa.table({"a": flags[64:]}))
    assert_same(batch_of(stoker.open_table(path)), {"a": flags})


def test_a_table_may_have_no_rows():
    assert list(stoker.DataLoader(stoker.ArrayDataset(stoker.open_table(WHOLE[:0])), 2)) == []


@pytest.mark.parametrize("writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_an_arrow_file_is_mapped_and_watched(writer, tmp_path):
    count = 1 << 20
    data = {"x": np.arange(count), "flag": np.arange(count) % 3 == 0, "text": ["word"] * count}
    path = write(tmp_path / "a.arrow", pa.table(data), writer=writer)
    before = pa.total_allocated_bytes()
    table = stoker.open_table(path)
    assert pa.total_allocated_bytes() - before < 10_000
    assert len(pickle.dumps(table)) < 10_000
    expected = {"x": np.array([9, 7]), "flag": np.array([True, False]), "text": ["word"] * 2}
    assert_same(batch_of(table, [9, 7]), expected)
    os.truncate(path, 100)
    for name in table:
        with pytest.raises(OSError, match=r"a\.arrow"):
            batch_of(table[name], [count - 1])


def test_a_file_that_pyarrow_has_mapped_may_be_cut_short(tmp_path):
    path = write(tmp_path / "a.arrow", *[pa.table({"ids": [[1, 2, 3]] * 500})] * 20)
    column = stoker.open_table(pa.ipc.open_file(pa.memory_map(str(path))).read_all())["ids"]
    assert column[9999].tolist() == [1, 2, 3]
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(OSError, match=r"a\.arrow"):
        column[9999]


def test_damaged_offsets_are_refused():
    offsets = pa.py_buffer(np.array([0, 900, 2], np.int32))
    lists = pa.Array.from_buffers(
        pa.list_(pa.int64()), 2, [None, offsets], 0, 0, [pa.array([1, 2])]
    )
    with pytest.raises(ValueError, match="offsets 0 and 900"):
        stoker.open_table(pa.table({"a": lists}))["a"][0]


def test_pictures_come_from_bytes_and_from_paths(tmp_path):
    pictures, files = [picture(seed, 9, 7) for seed in range(3)], []
    for number, each in enumerate(pictures):
        each.save(tmp_path / f"{number}.png")
        files.append((tmp_path / f"{number}.png").read_bytes())
    data = {
        "image": [{"bytes": file, "path": None} for file in files],
        "path": [str(tmp_path / f"{number}.png") for number in range(3)],
        "pixels": fixed(np.stack(pictures)),
    }
    table = stoker.open_table(write(tmp_path / "a", pa.table(data)[:1], pa.table(data)[1:]))
    for column in (table["image"]["bytes"], table["path"], table["pixels"]):
        assert_same(batch_of(stoker.Images(column)), [np.stack(pictures)])
    assert Image.open(io.BytesIO(table["image"]["bytes"][2])).size == (9, 7)


NULLS = [
    (pa.array([1, 2, None], pa.int8()), -1, [1, 2, -1]),
    (pa.array([0.5, 1, None]), 0, [0.5, 1, 0]),
    (pa.array([True, False, None]), True, [True, False, True]),
    (pa.array(["a", "b", None]), "", ["a", "b", ""]),
    (pa.array(["a", "b", None]).dictionary_encode(), "?", ["a", "b", "?"]),
    (pa.array([b"a", b"b", None]), b"c", [[97], [98], [99]]),
    (pa.array([[1], [], None]), [], [[1], [], []]),
    (pa.array([[1], [], [2, None]]), 7, [[1], [], [2, 7]]),
    (pa.array([[1], [2], None], pa.list_(pa.int8(), 1)), 7, [[1], [2], [7]]),
    (pa.array([[1], [2], [None]], pa.list_(pa.int8(), 1)), 7, [[1], [2], [7]]),
    (pd.Series([1, 2**60 + 1, None], dtype="Int64"), 0, [1, 2**60 + 1, 0]),
    (pd.Series([1, 2, None], dtype=object), 0, [1, 2, 0]),
    (pd.Series(["a", "b", None], dtype=object), "c", ["a", "b", "c"]),
    (pd.Series(["a", "b", None], dtype="category"), "c", ["a", "b", "c"]),
    (pd.Series([[1], [], None]), [4], [[1], [], [4]]),
    (pd.Series([[1], [], [2, None]]), 7, [[1], [], [2, 7]]),
    (pd.Series([b"a", b"b", None]), b"c", [[97], [98], [99]]),
    (pd.Series([True, True, None], dtype="boolean"), 0, [True, True, False]),
]


@pytest.mark.parametrize(("data", "value", "filled"), NULLS)
def test_a_null_is_an_error_unless_it_is_filled(data, value, filled):
    if isinstance(data, pd.Series):
        source = pd.DataFrame({"fine": list("abc"), "gappy": data}).set_axis([7, 8, 9])
    else:
        source = pa.table({"fine": list("abc"), "gappy": pa.chunked_array([data[:1], data[1:]])})
    table = stoker.open_table(source)
    assert batch_of(table["fine"]) == [tuple("abc")]
    for use in (
        lambda: stoker.ArrayDataset(table),
        lambda: stoker.ArrayDataset(source),
        lambda: stoker.Ragged(table["gappy"], [0, 3]),
        lambda: stoker.Images(table["gappy"]),
        lambda: table["gappy"].astype("float32"),
    ):
        with pytest.raises(ValueError, match=r"'gappy'.* row 2\b.*fill_null"):
            use()
    for column in (
        pickle.loads(pickle.dumps(table))["gappy"].fill_null(value),
        table.fill_null(value)["gappy"],
        table.fill_null({"gappy": value})["gappy"].fill_null(value),
    ):
        assert [np.asarray(column[row]).tolist() for row in range(3)] == filled


def test_nulls_outside_a_slice_or_in_another_field_do_no_harm():
    data = pa.table({"a": [[None], [1], None], "b": [{"x": 0, "y": None}] * 2 + [None]})
    table = stoker.open_table(data[1:2])
    assert_same(
        batch_of({"a": table["a"], "x": table["b"]["x"]}),
        {"a": np.int64([[1]]), "x": np.int64([0])},
    )
    with pytest.raises(ValueError, match=r"'b\.x'.* row 2"):
        list(stoker.DataLoader(stoker.open_table(data)["b"]))
    assert stoker.open_table(data)["b"].fill_null(5)[2] == {"x": 5, "y": 5}


@pytest.mark.parametrize("value", [0.5, 300, "1"])
@pytest.mark.parametrize("as_frame", [False, True])
def test_a_filler_must_fit(value, as_frame):
    frame = pd.DataFrame({"a": pd.Series([1, None], dtype="Int8")})
    table = stoker.open_table(frame if as_frame else pa.table(frame))
    with pytest.raises(ValueError, match=r"'a'.* cannot hold"):
        table["a"].fill_null(value)
    with pytest.raises(ValueError, match="first null"):
        table.fill_null(value)["a"][0]


@pytest.mark.parametrize(
    ("data", "value", "filled"),
    [
        (pd.Categorical.from_codes([0, -1], np.int8([5])), 0, np.int8([5, 0])),
        (pd.Categorical.from_codes([-1, -1], np.float32([5])), 2, np.float32([2, 2])),
        (pd.array([1, None], "Float32"), np.nan, np.float32([1, np.nan])),
        ([np.float32([1]), None], [0], np.float32([[1], [0]])),
        ([True, None], 0, np.array([True, False])),
        ([None, None], 3, np.array([3, 3])),
        (np.array([1, "NaT"], "M8[D]"), np.datetime64(2, "D"), np.array([86400, 172800], "M8[s]")),
    ],
)
@pytest.mark.parametrize("as_frame", [False, True])
def test_filling_keeps_the_dtype(data, value, filled, as_frame):
    frame = pd.DataFrame({"a": data})
    table = stoker.open_table(frame if as_frame else pa.table(frame))
    assert_same(batch_of(table.fill_null(value)), {"a": filled})


@pytest.mark.parametrize(
    ("data", "value"),
    [
        (pd.Series(["a", None], dtype="string[python]"), 0),
        (pd.Series(["a", None], dtype=object), None),
        (pd.to_datetime(["2020-01-01", None]), 0.5),
        (pd.Series([np.int8([1]), None]), [300]),
        (np.array([1, np.nan]), "1"),
        (np.array([1, np.nan]), [1]),
    ],
)
@pytest.mark.parametrize("as_frame", [False, True])
def test_a_filler_of_another_kind_is_refused(data, value, as_frame):
    frame = pd.DataFrame({"a": data})
    table = stoker.open_table(frame if as_frame else pa.table(frame))
    with pytest.raises(ValueError, match="cannot hold"):
        table["a"].fill_null(value)


def test_a_frames_lists_may_hold_lists():
    boxes = pa.array([[[1, 2], [3, 4]], [], [[5, 6]]], pa.list_(pa.list_(pa.int16())))
    column = stoker.open_table(pa.table({"boxes": boxes}).to_pandas())["boxes"]
    assert column.dtype == np.int16
    assert [row.tolist() for row in column] == boxes.to_pylist()


def test_a_frames_dicts_are_structs():
    frame = pd.DataFrame({"a": [{"x": 1, "tag": {"name": "u"}}, {"x": 2}, None]})
    column = stoker.open_table(frame)["a"]
    with pytest.raises(ValueError, match=r"'a\.tag\.name'.* row 1"):
        _ = column["tag"]["name"].dtype
    expected = {"x": np.array([1, 2, 0]), "tag": {"name": ["u", "", ""]}}
    assert_same(batch_of({"a": column.fill_null(0).fill_null("")}), {"a": expected})
    with pytest.raises(KeyError, match="no column 'y', only"):
        column["y"]


@pytest.mark.parametrize("dtype", ["int16", "bool"])
@pytest.mark.parametrize("source", ["table", "file", "frame"])
def test_lists_of_one_length_are_normalized_by_place(source, dtype, tmp_path):
    rows = (np.arange(21).reshape(7, 3) % 4).astype(dtype)
    whole = pa.table({"a": list(rows), "ragged": [[1] * n for n in range(7)]})
    data = pa.concat_tables([whole[1:3], whole[3:]])
    data = {"table": data, "file": write(tmp_path / "a", data), "frame": data.to_pandas()}[source]
    table, mean, std = stoker.open_table(data), np.float32([1, 2, 3]), np.float32([3, 5, 7])
    assert_same(batch_of(table["a"].normalize(mean, std)), [(rows[1:] - mean) / std])
    twice = table["a"].normalize(1, 2).normalize(mean, 3)
    assert_same(batch_of(twice), [((rows[1:] - np.float32(1)) / 2 - mean) / 3])
    with pytest.raises(ValueError, match="all lists have one length"):
        table["ragged"].normalize(mean, std)


def test_a_table_in_the_place_of_a_column_is_refused(tmp_path):
    with pytest.raises(TypeError, match=r"not one column.*'small'"):
        stoker.ArrayDataset(stoker.open_table(WHOLE[:2], ["small", "big"]), [0, 1])
    for source in ("file", "parquet"):
        with pytest.raises(ValueError, match="open_table reads"):
            stoker.ArrayDataset(SOURCES[source](tmp_path))


def test_a_frame_of_several_dtypes_is_a_dict_of_columns():
    frame = pd.DataFrame(
        {
            "x": np.float32([0.5, np.nan]),
            3: pd.Series([2**60 + 1, 2], dtype="Int64"),
            "name": ["a", "bb"],
            "kind": pd.Series(["u", "v"], dtype="category"),
            "vector": [np.float32([1, 2]), np.float32([3, 4])],
        }
    )[::-1]
    expected = {
        "x": np.float32([np.nan, 0.5]),
        3: np.array([2, 2**60 + 1]),
        "name": ["bb", "a"],
        "kind": ["v", "u"],
        "vector": np.float32([[3, 4], [1, 2]]),
    }
    assert_same(batch_of(frame), expected)
    assert_same(batch_of(stoker.open_table(frame, "x").fill_null(0)), {"x": np.float32([0, 0.5])})


def test_columns_are_chosen_by_name(tmp_path):
    for name in ("table", "file", "parquet", "frame of arrow"):
        source = SOURCES[name](tmp_path)
        assert list(stoker.open_table(source, ["name", "flag"])) == ["name", "flag"]
        with pytest.raises(KeyError, match=r"no column 'other'.*'tokens'"):
            stoker.open_table(source, ["other"])
        with pytest.raises(ValueError, match="'flag' is asked for more than once"):
            stoker.open_table(source, ["flag", "flag"])
    assert list(stoker.open_table(pd.DataFrame([[1, 2]]), 1)) == [1]
    with pytest.raises(ValueError, match="several columns are named 'a'"):
        stoker.open_table(pa.table([[1], [2]], ["a", "a"]))


@pytest.mark.parametrize("data", [[["a"]], [[[1], [2, 3]]], [[{"x": 1}]], [datetime.time(1)], [{}]])
def test_an_unusual_column_is_refused_only_when_it_is_used(data):
    table = stoker.open_table(pa.table({"odd": data, "fine": [1]}))
    assert table["fine"][0] == 1
    with pytest.raises(TypeError, match="column 'odd' cannot be read"):
        stoker.ArrayDataset(table)


def test_bad_sources_are_named(tmp_path):
    good = write(tmp_path / "good", WHOLE)
    for contents in (b"", b"a,b\n1,2\n", b"PAR1 and no more", good.read_bytes()[:-20]):
        (tmp_path / "bad").write_bytes(contents)
        with pytest.raises(ValueError, match="bad: it is damaged"):
            stoker.open_table(tmp_path / "bad")
    other = write(tmp_path / "other", pa.table({"small": [0.5]}))
    with pytest.raises(ValueError, match=r"'small' is int8 in .*good, but double in .*other"):
        stoker.open_table([good, other], ["small"])
    for source, error in [
        (tmp_path / "missing", FileNotFoundError),
        (tmp_path, IsADirectoryError),
        ([], ValueError),
        ({"a": [1]}, TypeError),
        (np.eye(2), TypeError),
        (io.BytesIO(good.read_bytes()), TypeError),
    ]:
        with pytest.raises(error):
            stoker.open_table(source)


def test_only_arrow_data_needs_pyarrow():
    code = """
        import sys
        sys.modules["pyarrow"] = None
        import pandas, stoker
        print(stoker.ArrayDataset(pandas.DataFrame({"a": [1], "b": ["text"]}))[0]["b"])
        try:
            stoker.open_table("a.parquet")
        except ImportError as error:
            print(error)
    """
    text, error = run_python(code).splitlines()
    assert text == "text"
    assert error.endswith("pip install pyarrow")


def test_numbers_and_lists_in_chunks_are_normalized():
    rows = pa.table({"x": np.array([2, 4], "u1"), "v": [[2.0], [4.0, 8.0]], "s": ["a", "b"]})
    table = stoker.open_table(pa.concat_tables([rows, rows]))
    columns = [table[name].normalize(4, 2) for name in "xv"]
    loader = stoker.DataLoader(stoker.ArrayDataset(*columns), 4, collate_fn=stoker.PadCollate())
    assert loader.explain().native
    expected = [np.array([-1, 0] * 2, "f4"), np.array([[-1.0, 0], [0, 2]] * 2)]
    assert_same(next(iter(loader)), expected)
    with pytest.raises(TypeError, match="normalize"):
        table["s"].normalize(0, 1)
