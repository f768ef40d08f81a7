import os
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stoker
from tests.columns.loading import assert_loads
from tests.support import assert_same

STRATEGIES = pytest.mark.parametrize("strategy", ["concat", "best_fit"])
LENGTHS = st.lists(st.integers(0, 6) | st.integers(0, 40), max_size=25)


def documents_of(lengths):
    """Each token is its own position."""
    return stoker.Ragged.from_lengths(np.arange(sum(lengths)), np.array(lengths, int))


def row_of(pieces, length, pad_value=-1):
    spare = length - sum(map(len, pieces))
    fields = {
        "input_ids": [*pieces, [pad_value] * spare],
        "position_ids": [*(range(len(piece)) for piece in pieces), [0] * spare],
        "segment_ids": [*([n] * len(piece) for n, piece in enumerate(pieces, 1)), [0] * spare],
    }
    return {name: np.array([x for part in parts for x in part]) for name, parts in fields.items()}


def pieces_of(row):
    ids, segments = row["input_ids"], row["segment_ids"]
    return [ids[segments == number].tolist() for number in range(1, segments.max() + 1)]


@settings(max_examples=50)
@given(LENGTHS, st.integers(1, 16))
def test_concat_cuts_the_joined_documents_anywhere(lengths, length):
    documents = documents_of(lengths)
    rows = []
    for start in range(0, sum(lengths), length):
        pieces = (each[(start <= each) & (each < start + length)] for each in documents)
        rows.append(row_of([piece for piece in pieces if len(piece)], length))
    assert_loads(stoker.PackedSequences(documents, length, pad_value=-1), rows)


@settings(max_examples=80)
@given(LENGTHS, st.integers(1, 16))
def test_best_fit_cuts_only_long_documents_and_fills_rows_as_the_plain_algorithm(lengths, length):
    documents = documents_of(lengths)
    packed = stoker.PackedSequences(documents, length, "best_fit", pad_value=-1)
    rows = list(map(pieces_of, packed))
    pieces = [d[at : at + length].tolist() for d in documents for at in range(0, len(d), length)]
    assert sorted(piece for row in rows for piece in row) == pieces
    assert rows == sorted(rows)
    assert_loads(packed, [row_of(row, length) for row in rows])

    fills = []
    for size in sorted(map(len, pieces), reverse=True):
        if fitting := [fill for fill in fills if fill + size <= length]:
            fills[fills.index(max(fitting))] += size
        else:
            fills.append(size)
    assert sorted(sum(map(len, row)) for row in rows) == sorted(fills)


@pytest.mark.parametrize(("median", "sigma"), [(100, 0.5), (400, 1.0), (1000, 1.2), (3000, 1.5)])
def test_best_fit_wastes_under_one_percent(median, sigma):
    lengths = np.random.default_rng(0).lognormal(np.log(median), sigma, 20_000).astype(int)
    values = np.broadcast_to(np.uint16(1), lengths.sum())
    packed = stoker.PackedSequences(stoker.Ragged.from_lengths(values, lengths), 2048, "best_fit")
    assert 0.99 < lengths.sum() / (len(packed) * 2048) <= 1


def test_the_plan_never_changes():
    """Saved loader states count its rows."""
    packed = stoker.PackedSequences(documents_of([2, 5, 1, 11, 5, 3, 2, 4]), 8, "best_fit")
    starts = [[piece[0] for piece in pieces_of(row)] for row in packed]
    assert starts == [[2, 24], [7], [8], [19, 16], [29, 0, 27]]


@STRATEGIES
def test_files_are_read_in_place_and_watched(strategy, tmp_path):
    lengths = np.random.default_rng(0).integers(0, 200, 3000)
    tokens, offsets = np.arange(lengths.sum()).astype("u2"), np.cumsum([0, *lengths])
    paths = [tmp_path / name for name in ("first.npy", "second.npy", "offsets.npy")]
    for path, array in zip(paths, [tokens[:999], tokens[999:], offsets.astype("u4")], strict=True):
        np.save(path, array)
    stored = stoker.Ragged(stoker.open_array(paths[:2]), paths[2])
    packed = stoker.PackedSequences(stored, 2048, strategy, pad_value=7).astype("int64")
    in_memory = stoker.Ragged(tokens.astype("int64"), offsets)
    assert_loads(packed, list(stoker.PackedSequences(in_memory, 2048, strategy, 7)), 100)
    assert len(pickle.dumps(packed)) < 3000
    os.truncate(paths[2 if strategy == "concat" else 1], 200)
    with pytest.raises(OSError, match=r"\.npy"):
        packed[-1]


@STRATEGIES
def test_a_tables_lists_can_be_packed(strategy):
    pa = pytest.importorskip("pyarrow")
    lists = pa.chunked_array([pa.array([[9], [1, 2], []])[1:], pa.array([[3, 4, 5], [6]])])
    packed = stoker.PackedSequences(stoker.open_table(pa.table({"ids": lists}))["ids"], 4, strategy)
    plain = stoker.PackedSequences(stoker.Ragged.from_sequences(lists.to_pylist()), 4, strategy)
    assert_loads(packed, list(plain))


@STRATEGIES
def test_padding_may_truncate_rows_and_tokens_may_be_vectors(strategy):
    documents = stoker.Ragged(np.arange(24.0).reshape(12, 2), [0, 3, 5, 11, 12])
    packed = stoker.PackedSequences(documents, 7, strategy, pad_value=0.5)
    assert packed[1]["input_ids"].shape == (7, 2)
    assert sum((row["input_ids"] == 0.5).sum() for row in packed) == 4
    pad = stoker.PadCollate(max_length=4, truncate=True)
    (batch,) = stoker.DataLoader(packed, 2, collate_fn=pad)
    assert_same(batch, {k: v[:, :4] for k, v in stoker.default_collate(list(packed)).items()})


def test_offsets_that_are_spoilt_later_raise():
    offsets = np.array([0, 3, 6, 9])
    packed = stoker.PackedSequences(stoker.Ragged(np.arange(9), offsets), 9)
    for spoilt in [0, 7, 6, 9], [0, -1, 6, 9], [0, 3, 6, 8]:
        offsets[:] = spoilt
        with pytest.raises(ValueError, match="the offsets were changed"):
            packed[0]


def test_mistakes():
    documents = documents_of([2, 3]).astype("u2")
    with pytest.raises(TypeError, match="takes a Ragged"):
        stoker.PackedSequences([[1, 2], [3]], 4)
    for arguments, cause in [
        ((0,), "length must be"),
        ((4, "first_fit"), "strategy must be one of"),
        ((4, "concat", -100), "one number that uint16 holds"),
        ((4, "concat", 0.5), "one number that uint16 holds"),
        ((2**62, "best_fit"), "cannot plan"),
    ]:
        with pytest.raises(ValueError, match=cause):
            stoker.PackedSequences(documents, *arguments)
    with pytest.raises(ValueError, match="uint8 holds"):
        stoker.PackedSequences(documents, 4, pad_value=300).astype("u1")
