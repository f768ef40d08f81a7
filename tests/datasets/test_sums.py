import functools
import operator
import pickle
import random

import pytest

import stoker


class Stream(stoker.IterableDataset):
    def __init__(self, number):
        self.number = number

    def __iter__(self):
        yield self.number

    def __len__(self):
        return 1


def indexed(number):
    return stoker.Subset(range(10**6), [number])


def depth(dataset):
    return 1 + max(map(depth, dataset.datasets)) if hasattr(dataset, "datasets") else 0


def appended(terms):
    return functools.reduce(operator.add, terms)


def prepended(terms):
    return functools.reduce(lambda total, term: term + total, reversed(terms))


def from_the_middle(terms):
    return functools.reduce(
        lambda total, at: terms[-1 - at] + total + terms[at],
        range(len(terms) // 2 + 1, len(terms)),
        terms[len(terms) // 2],
    )


def at_random(terms):
    terms, choose = list(terms), random.Random(0).randrange
    while len(terms) > 1:
        at = choose(min(len(terms) - 1, 5))
        terms[at : at + 2] = [terms[at] + terms[at + 1]]
    return terms[0]


@pytest.mark.parametrize("term", [indexed, Stream])
@pytest.mark.parametrize("add", [appended, prepended, from_the_middle, at_random])
def test_a_long_sum_stays_shallow_and_in_order(term, add):
    total = add(list(map(term, range(2001))))
    assert depth(total) < 32
    assert len(total) == 2001
    assert list(pickle.loads(pickle.dumps(total))) == list(range(2001))


@pytest.mark.parametrize("term", [indexed, Stream])
def test_a_short_sum_nests_as_written_and_no_operand_changes(term):
    a, b, c = map(term, range(3))
    pair = a + b
    assert pair.datasets == [a, b] and (pair + c).datasets == [pair, c]
    long = appended([a] * 50)
    assert list(long + b)[-2:] == [0, 1] and list(long) == [0] * 50
