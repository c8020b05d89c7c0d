"""What the dashboard shows. These routes reveal what users did, so they need the `api_key`."""

import time
from typing import Annotated

from fastapi import APIRouter, Query, Response

from stream_recs.recommender import Recommender
from stream_recs.serving.results import Interaction, Reply
from stream_recs.store import dead_letters, heartbeats, reports
from stream_recs.store.limits import MAX_RESULTS
from stream_recs.store.samples import sample_users
from stream_recs.web.openapi import returns
from stream_recs.web.replies import Letter, Overview, json_reply
from stream_recs.web.requests import WhatIf

SAMPLE_USERS = 6
HowMany = Annotated[int, Query(ge=0, le=MAX_RESULTS)]


def admin_routes(recs: Recommender) -> APIRouter:
    router = APIRouter(prefix="/v1/admin")

    @router.get("/overview", responses=returns(Overview))
    def overview() -> Response:
        """The counts, each running writer's rate, lag and delay, and what the blend has learned."""
        writers, blend = heartbeats.current(recs.store), recs.blend()
        grouped = reports.signal_families(recs.store)
        return json_reply(Overview(recs.settings.namespace, time.time(), recs.stats(), writers, blend, grouped))

    @router.get("/dead-letters", responses=returns(list[Letter]))
    def latest_dead_letters(n: HowMany = 20) -> Response:
        """Rejected events with their reasons, latest first."""
        return json_reply(list(map(_as_text, dead_letters.latest(recs.store, n))))

    @router.get("/users", responses=returns(list[str]))
    def some_users() -> Response:
        """A few users, drawn at random, who have long enough histories to explore."""
        return json_reply(sample_users(recs.store, SAMPLE_USERS))

    @router.get("/history", responses=returns(list[Interaction]))
    def history(user: str, n: HowMany = 50) -> Response:
        """A user's interactions, one for each item, latest first."""
        return json_reply(recs.history(user)[:n])

    @router.post("/what-if", responses=returns(Reply), description=WhatIf.__doc__)
    def what_if(body: WhatIf) -> Response:
        return Response(body.compute(recs), media_type="application/json")

    return router


def _as_text(letter: dead_letters.DeadLetter) -> Letter:
    payload = letter.payload.decode(errors="replace")
    return Letter(letter.id, letter.at, letter.reason, letter.origin, payload, letter.truncated)
