"""The messages that one commit sends to other shards. With one shard every user is local, and there are none."""

from collections import defaultdict
from collections.abc import Iterable

from stream_recs.store.layout import shard_number
from stream_recs.store.parcels import Handover, Message


class Post:
    def __init__(self, index: int, shards: int) -> None:
        """`index` is that of the commit's part."""
        self._index, self._shards = index, shards
        self.messages = defaultdict[int, list[Message]](list)  # by the index of their receiver

    def is_local(self, user: str) -> bool:
        return self._shards == 1 or self.shard_of(user) == self._index

    def shard_of(self, user: str) -> int:
        return shard_number(user, self._shards) + 1

    def other_shards(self, users: Iterable[str]) -> set[int]:
        """Those that have any of these users."""
        return {self.shard_of(user) for user in users if not self.is_local(user)}

    def send_home(self, message: Message) -> None:
        self.messages[self.shard_of(message.guest)].append(message)

    def hand_over(self, message: Handover) -> None:
        """Send on what belongs to an account in another shard. Only the guest's home sends to accounts."""
        if message.account and self.is_local(message.guest):
            self.messages[self.shard_of(message.account)].append(message)
        else:
            message.account = None
            self.send_home(message)
