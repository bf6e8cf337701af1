"""Which reader serves a metric."""

from bisector.model.numbers import FROM_PTXAS
from bisector.reading.numbers.nans import StrayNans
from bisector.reading.numbers.pattern import Matches
from bisector.reading.numbers.tally import Tally
from bisector.reading.numbers.times import Times
from bisector.reading.numbers.wall import Wall

WALL = ("wall", "build-time")


class Measurer:
    def __init__(self, reader: Times | Wall | Matches) -> None:
        self._reader, self._nans = reader, StrayNans()
        self.missing = reader.missing

    def read(self, text: str) -> None:
        self._reader.read(text)
        self._nans.read(text)

    def close(self) -> Tally:
        tally = self._reader.close()
        tally.stray_nans = self._nans.numbers()
        return tally


def is_measured_by_runs(metric: str | None) -> bool:
    return metric is not None and metric not in FROM_PTXAS


def reader_of(metric: str | None) -> Measurer | None:
    if metric is None or metric in FROM_PTXAS:
        return None
    return Measurer(Wall() if metric in WALL else Times() if metric == "time" else Matches(metric))
