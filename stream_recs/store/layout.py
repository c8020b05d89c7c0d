"""The keys of a namespace, and the constants that Python and Lua must agree on."""

FORMAT = 1  # of what is stored
VERSION = 1  # of the Lua library; raise it with every change, since only a newer one replaces what a server has

NEW_FOR = 7 * 86_400  # seconds for which a catalogued item with no events is given exposure
UNTOUCHED = -(10**10)  # such an item's score on a shelf is this plus the time it was catalogued


class Keys:
    def __init__(self, namespace: str) -> None:
        own, read = f"{namespace}:", f"{namespace}:read:"

        # All that lookups read.
        self.now = read + "now"
        self.lists = read + "lists"
        self.similar = read + "similar"
        self.codes = read + "codes"
        self.cards = read + "cards"
        self.boosts = read + "boosts"
        self.popular = read + "popular"
        self.shelf = read + "shelf"
        self.tag = read + "tag:"

        # Writing in turn, exactly once.
        self.head = own + "head"
        self.turn = own + "turn"
        self.turn_holder = own + "turn:holder"
        self.receipts = own + "receipts"
        self.offsets = own + "offsets"
        self.owed = own + "owed"
        self.dead_letters = own + "dead-letters"
        self.heartbeats = own + "heartbeats"

        # The item models.
        self.journal = own + "journal"
        self.snapshot = own + "snapshot"
        self.snapshot_lease = own + "snapshot:lease"
        self.co_ratings = own + "co-ratings"
        self.co_ratings_log = own + "co-ratings:log"
        self.raters = own + "raters:"

        # People.
        self.profiles = own + "profiles"
        self.visitors = own + "visitors"
        self.accounts = own + "accounts"
        self.guests = own + "guests:"
        self.forgotten = own + "forgotten"
        self.erased_until = own + "forgotten:until"
        self.ancestors = own + "forgotten:ancestors"
