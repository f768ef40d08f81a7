"""Follows the global generators of a worker process, so that a resumed one can go on with them."""

import zlib
from collections.abc import Container
from typing import Literal, NamedTuple, TypeAlias

from stoker.execution.fetch.global_generators import global_generators

# When a state was taken: after the worker's last batch, at the last snapshot of its dataset, or
# when it opened its stream. The last two let it read earlier samples again as it did at first.
Moment: TypeAlias = Literal["latest", "snapshot", "start"]
# Generators' states under keys such as "latest.numpy". One that is still as seeded is left out.
# Each begins with two checksums, of that seeded state and of the rank.
Draws: TypeAlias = dict[str, bytes]

_CHECKSUM_BYTES = 4


class DrawsStart(NamedTuple):
    """Tells a worker process to report its generators' states in this epoch."""

    # What a new worker goes on from.
    saved: Draws
    # Any text that differs between ranks.
    rank: str


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)


class DrawLog:
    """Make it once the worker is seeded, and its `worker_init_fn` has run."""

    def __init__(self, rank: str) -> None:
        self._generators = global_generators()
        self._readers = [generator.read for generator in self._generators.values()]
        self._seeded = self._last = self._read()
        self._rank = _checksum(rank.encode())
        self._headers = [_checksum(state) + self._rank for state in self._seeded]
        self._latest_keys = [(f"latest.{name}", n) for n, name in enumerate(self._generators)]
        self._saved: Draws = {}
        self._unreported: Draws = {}
        self._was_snapshot = False

    @property
    def has_drawn(self) -> bool:
        """Whether the saved worker had."""
        return bool(self._saved)

    def begin(self, saved: Draws) -> None:
        # The first report is whole, since the loader has dropped those of an epoch that it left.
        self._saved, self._last, self._was_snapshot = saved, self._seeded, False

    def note_start(self) -> None:
        """A stream is about to be opened from its start."""
        self._unreported = self._changes("start", self._seeded, self._read())

    def report(self, is_snapshot: bool | None) -> Draws | None:
        """What has changed since the last call. `is_snapshot` is None if none are taken."""
        last, now = self._last, [read() for read in self._readers]
        report: Draws | None = None
        if now != last:
            report = {}
            # As `_changes`, but quicker, since this runs for each batch.
            for key, number in self._latest_keys:
                if now[number] != last[number]:
                    report[key] = self._headers[number] + now[number]
        if self._was_snapshot and is_snapshot is False:
            self._unreported |= self._changes("snapshot", self._seeded, last)
        if self._unreported:
            report, self._unreported = self._unreported | (report or {}), {}
        self._last, self._was_snapshot = now, bool(is_snapshot)
        return report

    def restore(self, moment: Moment, except_for: Container[str] = ()) -> None:
        """Set the generators as the saved worker had them."""
        if not self._saved:
            return
        for (name, generator), seeded, header in zip(
            self._generators.items(), self._seeded, self._headers, strict=True
        ):
            if name in except_for:
                continue
            saved = self._saved.get(f"{moment}.{name}", header + seeded)
            origin, rank = saved[:_CHECKSUM_BYTES], saved[_CHECKSUM_BYTES : len(header)]
            if header.startswith(origin) or rank == self._rank:
                generator.write(saved[len(header) :])
            else:
                # Another rank's, which was seeded otherwise. These two must not draw alike now.
                generator.seed(zlib.crc32(seeded + saved))

    def states(self) -> dict[str, bytes]:
        return dict(zip(self._generators, self._read(), strict=True))

    def set_states(self, states: dict[str, bytes]) -> None:
        for name, state in states.items():
            self._generators[name].write(state)

    def _read(self) -> list[bytes]:
        return [read() for read in self._readers]

    def _changes(self, moment: Moment, before: list[bytes], after: list[bytes]) -> Draws:
        return {
            f"{moment}.{name}": header + new
            for name, header, old, new in zip(
                self._generators, self._headers, before, after, strict=True
            )
            if new != old
        }
