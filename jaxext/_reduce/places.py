"""Which axes are reduced."""

from typing import NamedTuple


class Span(NamedTuple):
    """Adjacent axes to reduce. All their elements go to one bin, so there are no indices."""

    first: int
    rank: int
    arrays: tuple[()] = ()

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(range(self.first, self.first + self.rank))
