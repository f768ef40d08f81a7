"""The record of samples that `on_error` passed over."""

from collections.abc import Sequence

from stoker._util.text import printable
from stoker._util.warn import warn
from stoker.execution.fetch.result import BadSample

# More warnings would bury the rest of the log.
_MAX_WARNINGS = 10


class ErrorLog:
    """Each bad sample once, over all of a loader's epochs."""

    def __init__(self) -> None:
        self.samples: list[BadSample] = []
        self._seen: set[str] = set()

    def record(self, bad: Sequence[BadSample], on_error: str, max_errors: int | None) -> None:
        for sample in bad:
            if (name := str(sample.index)) in self._seen:
                continue
            self._seen.add(name)
            self.samples.append(sample)
            if len(self.samples) <= _MAX_WARNINGS:
                verb = "skipped" if on_error == "skip" else "replaced"
                more = " Further ones are only recorded." * (len(self.samples) == _MAX_WARNINGS)
                warn(f"{verb} {_describe(sample)}. loader.errors lists the bad samples.{more}")
        if max_errors is not None and len(self.samples) > max_errors:
            raise OSError(
                f"{len(self.samples)} samples are bad, which is more than max_errors={max_errors}. "
                f"loader.errors lists them. The last was {_describe(bad[-1])}"
            )


def _describe(sample: BadSample) -> str:
    place = f" ({sample.path})" if sample.path else ""
    return printable(f"sample {sample.index}{place}: {sample.cause}")
