"""What a shop could do with no recommender, for the task with repeats and for predicted ratings."""

from collections import Counter, defaultdict
from collections.abc import Iterable

OWN_HISTORY = "own-history"
HALVINGS = 4  # of a like's weight, over the length of the log

Like = tuple[float, str]  # a time and an item


def own_history(likes: Iterable[Like], before: float, span: float) -> list[str]:
    """The items that a user liked before this time, most often and most lately first. `span` is the log's length.

    >>> own_history([(0, "tea"), (60, "jam"), (70, "jam"), (80, "rye"), (90, "tea")], before=90, span=100)
    ['jam', 'rye', 'tea']
    """
    weights = defaultdict[str, float](float)
    for ts, item in likes:
        if ts < before:
            weights[item] += 2 ** (HALVINGS * (ts - before) / span)
    return sorted(weights, key=weights.__getitem__, reverse=True)


class ItemMeans:
    """Predicts the mean of an item's ratings so far, counting the mean of all ratings as one more."""

    def __init__(self, default: float) -> None:
        self._overall, self._count = default, 0
        self._sums, self._counts = defaultdict[str, float](float), Counter[str]()

    def learn(self, item: str, rating: float) -> None:
        self._count += 1
        self._overall += (rating - self._overall) / self._count
        self._sums[item] += rating
        self._counts[item] += 1

    def predict(self, item: str) -> float:
        return (self._sums.get(item, 0) + self._overall) / (self._counts[item] + 1)
