"""The rules and the formulas in plain, slow Python: what the engine must agree with."""

import math
from collections import Counter, defaultdict
from itertools import permutations


class Reference:
    """Takes events one at a time, in the order of their arrival."""

    def __init__(self, events=()):
        self.opinions = defaultdict(dict)  # user: item: (ts, rating, or None once withdrawn)
        self.clicks = defaultdict(set)
        self.accounts, self.forgotten_at = {}, {}
        for event in events:
            self.learn(event)

    def learn(self, event):
        user, kind, ts = event["user"], event["kind"], event["ts"]
        if kind == "forget":
            self._forget(user, ts)
        elif self._is_forgotten(user, ts):
            return
        elif kind == "merge":
            self._merge(user, event["into"], ts)
        elif kind in ("rating", "unrate"):
            self._opine(self._account(user), event["item"], ts, event.get("rating"))
        else:
            self.clicks[self._account(user)].add(event["item"])

    def _account(self, user):
        return self.accounts.get(user, user)

    def _with_guests(self, user):
        return [user, *(guest for guest, account in self.accounts.items() if account == user)]

    def _is_forgotten(self, user, ts):
        return any(ts < self.forgotten_at.get(name, 0) for name in (user, self._account(user)))

    def _opine(self, user, item, ts, rating):
        if ts >= self.opinions[user].get(item, (0,))[0]:
            self.opinions[user][item] = ts, rating

    def _merge(self, guest, into, ts):
        account = self._account(into)
        if guest != account and not self._is_forgotten(into, ts):
            self.accounts |= dict.fromkeys(self._with_guests(guest), account)
            self.clicks[account] |= self.clicks.pop(guest, set())
            for item, opinion in self.opinions.pop(guest, {}).items():
                self._opine(account, item, *opinion)

    def _forget(self, user, ts):
        for name in self._with_guests(user):
            self.accounts.pop(name, None)
            self.forgotten_at[name] = max(ts, self.forgotten_at.get(name, 0))
        self.opinions.pop(user, None)
        self.clicks.pop(user, None)

    def by_user(self):
        return {
            user: {item: rating for item, (_, rating) in opinions.items() if rating is not None}
            for user, opinions in self.opinions.items()
        }

    def by_item(self):
        table = defaultdict(dict)
        for user, ratings in self.by_user().items():
            for item, rating in ratings.items():
                table[item][user] = rating
        return table

    def users_of_items(self):
        rated = self.by_user()
        return Counter(item for user in {*rated, *self.clicks} for item in {*rated.get(user, ()), *self.clicks[user]})

    def sums(self):
        """n, Σx, Σy, Σx², Σy², Σxy for each ordered pair of items, in hundredths."""
        sums = defaultdict(lambda: [0] * 6)
        for ratings in self.by_user().values():
            for a, b in permutations(ratings, 2):
                x, y = round(ratings[a] * 100), round(ratings[b] * 100)
                sums[a, b] = [
                    total + term for total, term in zip(sums[a, b], (1, x, y, x * x, y * y, x * y), strict=True)
                ]
        return dict(sums)


def similarity(one, other, metric):
    """Of two dicts of ratings, with no shrinking."""
    pairs = [(round(one[key] * 100), round(other[key] * 100)) for key in one.keys() & other.keys()]
    if metric == "euclidean":
        return 1 / (1 + sum((x - y) ** 2 for x, y in pairs) / 100**2) if pairs else 0
    if metric == "pearson":
        n, sum_x, sum_y = len(pairs), sum(x for x, _ in pairs), sum(y for _, y in pairs)
        pairs = [(n * x - sum_x, n * y - sum_y) for x, y in pairs]
    lengths = math.sqrt(sum(x * x for x, _ in pairs) * sum(y * y for _, y in pairs))
    return sum(x * y for x, y in pairs) / lengths if lengths else 0


def weighted_terms(reference, user, model):
    """For each item that the user has not rated, the (similarity, rating, whose or which) that its mean is over."""
    by, metric = model.split("-")
    users, items, terms = reference.by_user(), reference.by_item(), defaultdict(list)
    for item in items.keys() - users[user].keys():
        for name, rating in (items[item] if by == "user" else users[user]).items():
            pair = (users[user], users[name]) if by == "user" else (items[item], items[name])
            if (weight := similarity(*pair, metric)) > 0:
                terms[item].append((weight, rating, name))
    return terms


def recommendations(reference, user, model):
    return {
        item: sum(weight * rating for weight, rating, _ in terms) / sum(weight for weight, _, _ in terms)
        for item, terms in weighted_terms(reference, user, model).items()
    }
