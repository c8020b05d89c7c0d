"""What the brokers say of the input topics. Any one of them may be out of date."""

from collections.abc import Mapping

from stream_recs.agents.partition import Partition
from stream_recs.errors import Unavailable
from stream_recs.ingest.kafka.failures import missing_right
from stream_recs.ingest.kafka.metadata import NO_LEADER, Leader, TopicState
from stream_recs.ingest.kafka.topics import Topics, input_topics


class ClusterView:
    def __init__(self, topics: Topics) -> None:
        self._topics, self.names = topics, input_topics(topics.settings)
        self._states: dict[str, TopicState] = {}
        self.ids: dict[str, str | None] = {}  # None for a topic that does not exist; no entry while that is unknown
        self.error: Unavailable | None = None  # why the latest update failed

    @property
    def denied(self) -> set[str]:
        return {name for name, state in self._states.items() if state.is_denied}

    @property
    def is_known(self) -> bool:
        return {*self.ids, *self.denied} == {*self.names}

    @property
    def unreadable(self) -> dict[str, str]:
        """The topics of which no partition can be read, each with the cause."""
        unknown = dict.fromkeys({*self.names} - self.ids.keys(), "too few brokers answer and agree on the topic")
        return unknown | {name: missing_right("Read", "topic", [name]) for name in self.denied}

    def leader_of(self, partition: Partition) -> int | None:
        leader = _leader(self._states, partition)
        return None if leader is None or leader.node == NO_LEADER else leader.node

    async def update(self) -> None:
        """Leaders are taken from any broker, since a wrong one refuses the fetch.

        A topic's id is accepted only when most brokers answer and all of those agree. Otherwise a broker that is out
        of date could make a deleted topic look like a new one, and its events would count twice.
        """
        try:
            self._states, self.error = await self._topics.describe(self.names), None
        except Unavailable as error:
            self.error = error
            return
        visible = {name: state.id for name, state in self._states.items() if not state.is_denied}
        if changed := dict(visible.items() - self.ids.items()):
            answers = (await self._topics.describe_everywhere(changed)).values()
            if 2 * len(answers) > len(self._topics.nodes):
                agreed = {name: id for name, id in changed.items() if all(states[name].id == id for states in answers)}
                self.ids = self.ids | agreed

    async def still_led(self, node: int, partitions: list[Partition], then: dict[str, TopicState]) -> list[Partition]:
        """Those that `node` has led ever since it described them as `then`.

        A leader that was cut off goes on believing that it leads. Its successor is one of the replicas that it counts
        as in sync, so all of those must answer, and no broker may know of another election.
        """
        answers = await self._topics.describe_everywhere(self.names)

        def is_confirmed(partition: Partition) -> bool:
            leader = _leader(then, partition)
            if leader is None or leader.node != node or not leader.in_sync <= answers.keys():
                return False
            return all(_leader(states, partition) == leader for states in answers.values())

        return list(filter(is_confirmed, partitions))


def _leader(states: Mapping[str, TopicState], partition: Partition) -> Leader | None:
    state = states.get(partition.topic)
    return state.leaders.get(partition.number) if state and state.id == partition.topic_id else None
