"""The keys of a namespace. docs/architecture.md says what each holds."""

from zlib import crc32

FORMAT = 2  # of what is stored
UNFINISHED_RESTORE = "none (a restore has not finished)"  # takes the format's place meanwhile, and errors quote it

# A cluster places a key by the hash of its tag. The ending is no version: it was chosen because it spreads the usual
# numbers of shards evenly over 2 to 8 nodes. No namespace has a colon, so no hub has a shard's tag.
SHARD_TAG = "{shard%d:v4}"


def shard_number(user: str, shards: int) -> int:
    return crc32(user.encode()) % shards


class Keys:
    """Those of a namespace's hub, or of one of its shards."""

    def __init__(self, namespace: str, shard: int | None = None, on_cluster: bool = False) -> None:
        hub_tag = f"{{{namespace}}}:" if on_cluster else ""  # this puts the keys in the slot of the key `namespace`
        tag = hub_tag if shard is None else f"{SHARD_TAG % shard}:"
        self.own = own = f"{namespace}:{tag}"  # every key begins with this,
        self.read = read = f"{namespace}:read:{tag}"  # or with this if lookups read it
        self.lookup = namespace if shard is None else read.removesuffix(":")  # the key that a lookup is called with

        # The namespace as a whole, and writing to it in turn, exactly once.
        self.now = read + "now"
        self.head = own + "head"
        self.turn = own + "turn"
        self.turn_holder = own + "turn:holder"
        self.receipts = own + "receipts"
        self.offsets = own + "offsets"
        self.copies = own + "copies"
        self.outbox = own + "outbox:"
        self.parcels = own + "parcels"
        self.dead_letters = own + "dead-letters"
        self.heartbeats = own + "heartbeats"
        self.never_set = own + "never-set"

        # Users' state.
        self.lists = read + "lists"
        self.older_seen = read + "seen"
        self.stale_lists = own + "owed"
        self.profiles = own + "profiles"
        self.older_profiles = own + "profiles:older"
        self.evicted = own + "profiles:evicted"
        self.blank_profiles = own + "profiles:blank"
        self.busiest = own + "busiest:"
        self.visitors = own + "visitors"
        self.accounts = own + "accounts"
        self.links = own + "accounts:links"
        self.guests = own + "guests:"
        self.forgotten = own + "forgotten"
        self.erased_until = own + "forgotten:until"
        self.ancestors = own + "forgotten:ancestors"

        # Experiments.
        self.running = read + "experiments"
        self.experiments = own + "experiments"
        self.experiment_sums = own + "experiments:sums"
        self.experiment_visitors = own + "experiments:visitors:"

        # What users were shown, and what came of it.
        self.showings = own + "activity:showings:"
        self.clicks = own + "activity:clicks:"
        self.order_lines = own + "activity:lines:"
        self.tallies = read + "tallies:"
        self.periods = own + "activity:periods"
        self.outcomes = own + "outcomes"
        self.daily_outcomes = own + "outcomes:"
        self.outcome_days = own + "outcomes:days"

        # Items' state.
        self.similar = read + "similar"
        self.anchors = read + "anchors"
        self.codes = read + "codes"
        self.metadata = read + "cards"
        self.boosts = read + "boosts"
        self.popular = read + "popular"
        self.index = read + "shelf"
        self.tag_index = read + "tag:"
        self.standings = read + "standings"
        self.bitmaps = read + "bitmaps"
        self.attributes = read + "attributes"
        self.attribute_times = own + "attributes:times"
        self.numbers = read + "numbers:"
        self.groups = read + "groups"
        self.arrivals = read + "arrivals"
        self.arrival_times = read + "arrivals:times"
        self.companions = read + "companions"
        self.buyers = read + "buyers"
        self.sellers = read + "sellers:"
        self.sellers_due = own + "sellers:due"
        self.journal = own + "journal"
        self.snapshot = own + "snapshot"
        self.next_snapshot = own + "snapshot:next"
        self.neighbour_lease = own + "similar:lease"
        self.snapshot_lease = own + "snapshot:lease"
        self.co_ratings = own + "co-ratings"
        self.co_ratings_log = own + "co-ratings:log"
        self.rating_totals = own + "rating-totals"
        self.raters = own + "raters:"
