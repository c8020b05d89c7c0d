"""What an experiment keeps for each visitor, and the sums of those records for each arm. All of it is in integers."""

import msgspec

# One measure of many visitors, grouped by its size so that a report can cap the largest values. Octave k has the
# values from 2^(k-1) up to but not including 2^k. Each has the number of its values, their sum, and the sum of
# their squares. Zeros are left out.
type Octaves = dict[int, tuple[int, int, int]]


class Visitor(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """All that a user has done since they were exposed. `revenue` is in VALUE_UNITs, net of refunds."""

    exposed_at: float
    arm: int
    clicks: int = 0
    purchases: int = 0
    revenue: int = 0

    def plus(self, clicks: int = 0, purchases: int = 0, revenue: int = 0) -> Visitor:
        return Visitor(
            self.exposed_at, self.arm, self.clicks + clicks, self.purchases + purchases, self.revenue + revenue
        )


class ArmSums(msgspec.Struct):
    visitors: int = 0
    purchases: int = 0
    clicks: Octaves = {}
    conversion: Octaves = {}  # 1 for each visitor who has bought anything
    revenue: Octaves = {}

    def add(self, visitor: Visitor, sign: int = 1) -> None:
        """With a `sign` of -1, take out a visitor who was added before."""
        self.visitors += sign
        self.purchases += sign * visitor.purchases
        _add(self.clicks, visitor.clicks, sign)
        _add(self.conversion, int(visitor.purchases > 0), sign)
        _add(self.revenue, visitor.revenue, sign)

    def include(self, other: ArmSums) -> None:
        """Add the sums of other visitors."""
        self.visitors += other.visitors
        self.purchases += other.purchases
        for own, more in (
            (self.clicks, other.clicks),
            (self.conversion, other.conversion),
            (self.revenue, other.revenue),
        ):
            for octave, (count, total, squares) in more.items():
                _add_to_octave(own, octave, count, total, squares)


def _add(octaves: Octaves, value: int, sign: int) -> None:
    if value:
        _add_to_octave(octaves, value.bit_length(), sign, sign * value, sign * value * value)


def _add_to_octave(octaves: Octaves, octave: int, count: int, total: int, squares: int) -> None:
    old_count, old_total, old_squares = octaves.pop(octave, (0, 0, 0))
    if old_count + count:
        octaves[octave] = (old_count + count, old_total + total, old_squares + squares)
