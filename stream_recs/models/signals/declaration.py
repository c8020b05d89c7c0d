"""How a signal is declared: its name, family, initial weights and constraints."""

from typing import NamedTuple

from stream_recs.models import audiences


class Start(NamedTuple):
    """A signal's weight before any learning, for each audience. None holds it at 0 for good."""

    visiting: float | None = 0
    returning: float | None = 0
    stranger: float | None = None  # a stranger's list is the trending list
    lfm: float | None = None  # the model `lfm`

    def of(self, audience: int) -> float | None:
        return {
            audiences.VISITING: self.visiting,
            audiences.NEW_VISITING: self.visiting,
            audiences.RETURNING: self.returning,
            audiences.NEW_RETURNING: self.returning,
            audiences.STRANGER: self.stranger,
            audiences.LFM: self.lfm,
        }[audience]


class Constraint(NamedTuple):
    """For these audiences, the weights of the signals that share this constraint add up to at least `minimum`.

    Constraints keep an odd stream, such as a log sorted by item, from turning the lists upside down.
    """

    name: str
    audiences: tuple[int, ...]
    minimum: float


class Signal(NamedTuple):
    name: str  # its weights are saved under it, so a renamed signal starts again
    family: str  # reports add up a family's weights, since those of overlapping signals are erratic one by one
    start: Start = Start()
    constraints: tuple[Constraint, ...] = ()
    neighbour_sum: str | None = None  # the sum that it is made of, if any, by which `because` traces it to an item


# At first, history counts most in the middle of a visit.
FROM_HISTORY = Start(visiting=0.3, returning=0.13)
