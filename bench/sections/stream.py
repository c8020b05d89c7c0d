"""One worker drains the whole log, one event a message, timed from joining its group until every list is readable.

The Faust agent is timed from its first message, over at most 80,000. rtrec is bulk-fitted, untimed, on the first half
of the log, then timed on the next 3 batches of 2,000 events, on one core and on all, and the faster counts.
It learns only liked events and is credited with all, and has no Kafka or Redis in its way.
"""

import sys
from collections.abc import Iterator

from bench import peers
from bench.processes import Process
from bench.report import Row, Target
from bench.rig import Rig, Site

IDLE_MESSAGES = 80_000
WHAT = "Kafka to refreshed lists"


def measure(rig: Rig) -> Iterator[Row]:
    for log in rig.logs:
        site, drain = rig.drained(log)
        idle = "do-nothing Faust agent", _idle_rate(rig.with_backlog(site))
        # A rating also updates sums with every other rating of its user, which no target assumes to be free.
        yield Row(WHAT, log.name, drain.rate, "events/s", idle, None if log.rated else Target("at least", 2, "ratio"))
        rtrec = "rtrec fit and recommend_batch", peers.streaming_rate(log)
        yield Row(WHAT, log.name, drain.rate, "events/s", rtrec, Target("at least", 20, "ratio"))


def _idle_rate(site: Site) -> float:
    arguments = site.kafka, site.topics, min(site.log.events, IDLE_MESSAGES)
    with Process([sys.executable, "-m", "bench.yardsticks.idle_agent", *arguments]) as agent:
        return float(agent.wait_for(r"events a second: (\S+);")[1])
