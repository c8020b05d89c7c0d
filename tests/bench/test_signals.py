"""That each variant changes what it says it does, and that the unchanged one is the product."""

import numpy as np
import pytest
from click.testing import CliRunner

from bench import generated, signals
from stream_recs import Recommender
from stream_recs.engine.replica import Replica
from stream_recs.models.blend import untrained
from stream_recs.models.signals import NAMES
from stream_recs.settings import Settings


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return generated.skewed(tmp_path_factory.mktemp("signals") / "clicks.csv", 3000, 200, 400)


@pytest.fixture(scope="module")
def cases(log):
    return signals.record(log.path, Settings(), 100)


def trained(replica, cases):
    signals.gains(replica, signals.by_blend, cases)
    return replica.models


def test_an_unchanged_replica_ends_as_the_recommender_does(log, monkeypatch):
    reports, close = [], Recommender.close
    monkeypatch.setattr(Recommender, "close", lambda recs: (reports.append(recs.blend()), close(recs)))
    models = trained(Replica(Settings()), signals.record(log.path, Settings(), 100))
    assert list(reports[0]["visiting"]["weights"].values()) == models.blend.weights[0].round(4).tolist()


@pytest.mark.parametrize("group", signals.GROUPS)
def test_a_group_stays_off_while_the_rest_learn(group, cases):
    weights = trained(signals.without(Settings(), signals.GROUPS[group]), cases).blend.weights
    off = np.isin(NAMES, signals.GROUPS[group])
    assert off.any()
    assert not weights[:, off].any()
    assert (weights != untrained().weights)[:, ~off].any()


def test_first_weights_never_move(cases):
    assert (trained(signals.with_first_weights(Settings()), cases).blend.weights == untrained().weights).all()


def test_each_choice_of_negatives_gives_other_factors(cases):
    replicas = [replica for _, replica, _ in signals.factor_variants(Settings())]
    assert len({trained(replica, cases).state.factors.vectors.tobytes() for replica in replicas}) == 4


def test_only_a_clear_difference_is_bold():
    assert signals.cell("abcd", np.array([0.1, 0.1, 0.3, 0.3]), True) == "**+0.2000 ± 0.0577**"
    assert signals.cell("aabb", np.array([0.0, 0.0, 0.2, 0.2]), True) == "+0.1000 ± 0.1000"


def test_the_command_prints_both_tables(log):
    result = CliRunner().invoke(signals.main, [str(log.path), "--requests", "100"], catch_exceptions=False)
    blend, factors = (table.splitlines() for table in result.stdout.split("\n\n"))
    assert blend[0] == factors[0] == "| NDCG@10 | clicks |"
    assert (len(blend), len(factors)) == (len(signals.GROUPS) + 4, 6)
    assert float(blend[2].split()[3]) > 0.05
