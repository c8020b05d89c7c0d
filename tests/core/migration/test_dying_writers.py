"""A writer is killed at each step of a migration, and another finishes it."""

import signal
import subprocess
import sys

import pytest

from scripts import release
from stream_recs import Recommender
from stream_recs.store.head import current_head
from tests.core.answers import answers

from .comparing import SCENES, assert_goes_on_as_if_undisturbed, assert_models_agree, fresh_answers, migrate
from .front_end import looking_up, read_only_url
from .traffic import ITEMS, USERS

DYING_WRITER = """
import signal, sys
from stream_recs import Recommender
from stream_recs.models.ensemble import Ensemble
from tests.kafka import dying_worker

Ensemble.describe = lambda *_: None
url, when, step = sys.argv[1:]
dying_worker.CALLS_SPARED = 0
dying_worker.sabotage(signal.SIGKILL, when, step)
recs = Recommender(url)
recs.engine.start()
recs.learn([])
"""

# Each step, with the formats of the namespace and of its snapshot once a writer has died there.
STEPS = [
    ("before", "store.transaction:Transaction.finish", 1, 1),  # with the fence queued
    ("after", "store.transaction:Transaction.finish", 2, 1),
    ("before", "store.snapshots:Upload.send", 2, 1),  # with the lease taken
    ("after", "store.snapshots:Upload.install", 2, 1),  # uploaded, and with its installation queued
    ("after", "engine.saving:SnapshotSaver._save", 2, 2),
    ("after", "engine.compaction:Compaction.take_step", 2, 2),  # with rows of sums in both encodings
]


@pytest.mark.parametrize(("when", "step", "namespace_format", "snapshot_format"), STEPS)
def test_another_writer_finishes_after_sigkill(
    scene, server, without_descriptions, when, step, namespace_format, snapshot_format
):
    with looking_up(read_only_url(server)):
        dying = subprocess.run([sys.executable, "-c", DYING_WRITER, server.url, when, step], cwd=release.CHECKOUT)
        assert dying.returncode == -signal.SIGKILL
        with Recommender(server.url) as recs:
            head = current_head(recs.store)
            assert (head.format, head.snapshot_format) == (namespace_format, snapshot_format)
            assert answers(recs, USERS, ITEMS)["exact"] == scene.before["exact"]

        for key in server.client.scan_iter("recs:snapshot:*"):  # the lease and the upload, as if a minute had passed
            assert 0 < server.client.ttl(key) <= 60
            server.client.delete(key)
        migrate(server.url)
    assert_models_agree(fresh_answers(server.url), scene.refreshed, SCENES[scene.name])
    assert_goes_on_as_if_undisturbed(scene, server)
