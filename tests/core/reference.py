"""The rules and the formulas in plain, slow Python: what the engine must agree with."""

import math
from collections import Counter, defaultdict
from itertools import permutations


class Reference:
    """Takes events one at a time, in the order of their arrival."""

    def __init__(self, events=()):
        self.ratings = defaultdict(dict)  # user: item: (ts, rating, or None once withdrawn)
        self.dislikes = defaultdict(dict)  # user: item: (ts, whether the latest opinion is a dislike)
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
        else:
            self._interact(self._account(user), event["item"], kind, ts, event.get("rating"))

    def _interact(self, user, item, kind, ts, rating):
        if kind in ("rating", "unrate"):
            _keep_latest(self.ratings[user], item, ts, rating)
        elif kind != "dislike":
            self.clicks[user].add(item)
        if kind in ("dislike", "like", "purchase", "unrate") or (rating or 0) >= 3.5:
            _keep_latest(self.dislikes[user], item, ts, kind == "dislike")

    def learn_unless_shared(self, event):
        """A guest who logs in to a second account is left to the tests of shared browsers."""
        account = self.accounts.get(event["user"])
        if event["kind"] == "merge" and account not in (None, self._account(event["into"])):
            return False
        self.learn(event)
        return True

    def _account(self, user):
        return self.accounts.get(user, user)

    def _with_guests(self, user):
        return [user, *(guest for guest, account in self.accounts.items() if account == user)]

    def _is_forgotten(self, user, ts):
        return any(ts < self.forgotten_at.get(name, 0) for name in (user, self._account(user)))

    def _merge(self, guest, into, ts):
        account = self._account(into)
        if guest != account and not self._is_forgotten(into, ts):
            self.accounts |= dict.fromkeys(self._with_guests(guest), account)
            self.clicks[account] |= self.clicks.pop(guest, set())
            for table in (self.ratings, self.dislikes):
                for item, latest in table.pop(guest, {}).items():
                    _keep_latest(table[account], item, *latest)

    def _forget(self, user, ts):
        for name in self._with_guests(user):
            self.accounts.pop(name, None)
            self.forgotten_at[name] = max(ts, self.forgotten_at.get(name, 0))
        for table in (self.ratings, self.dislikes, self.clicks):
            table.pop(user, None)

    def by_user(self):
        return {
            user: {item: rating for item, (_, rating) in ratings.items() if rating is not None}
            for user, ratings in self.ratings.items()
        }

    def by_item(self):
        table = defaultdict(dict)
        for user, ratings in self.by_user().items():
            for item, rating in ratings.items():
                table[item][user] = rating
        return table

    def users_of_items(self):
        pairs = {(user, item) for table in (self.by_user(), self.clicks) for user in table for item in table[user]}
        pairs |= {(user, item) for user, own in self.dislikes.items() for item in own if own[item][1]}
        return Counter(item for _, item in pairs)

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


def _keep_latest(table, item, ts, value):
    if ts >= table.get(item, (0,))[0]:
        table[item] = ts, value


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
