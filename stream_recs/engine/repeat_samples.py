"""Draws the samples that the model of repeats learns from: a user's history, and which of it they came back to next."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.lib.recfunctions import require_fields

from stream_recs.models import profiles
from stream_recs.models.arrays import GOLDEN_RATIO, Array
from stream_recs.models.audiences import VISIT_GAP
from stream_recs.models.records import HABIT, INTERACTION, LONGEST_HABITS, REPEAT_SAMPLE

ALL_SAMPLED, MIN_SAMPLING_RATE = 30_000, 0.02  # after that many interactions, users are sampled ever more rarely
MAX_SAMPLES = 50  # from one run
USUAL_LENGTH = 100  # a longer history is sampled more rarely, so that it costs the journal no more


class RepeatSamples(NamedTuple):
    samples: bytes  # REPEAT_SAMPLE
    habits: bytes  # HABIT


def draw_users(users: Sequence[str], profile_of: Callable[[str], bytes], history: int) -> list[int]:
    """Which of a run's users to sample, after `history` interactions in the namespace."""
    rate = min(max(ALL_SAMPLED / (history + 1), MIN_SAMPLING_RATE), 1)
    draws = (np.arange(len(users)) + history) * GOLDEN_RATIO % 1 / rate
    chosen = np.flatnonzero(draws < 1).tolist()
    lengths = (min(len(profile_of(users[k])) // INTERACTION.itemsize, LONGEST_HABITS) for k in chosen)
    drawn = (k for k, length in zip(chosen, lengths, strict=True) if length and draws[k] * length < USUAL_LENGTH)
    return list(islice(drawn, MAX_SAMPLES))


def sample(profile: bytes, new: Array, scale: profiles.Scale) -> RepeatSamples | None:
    """What came next is what the user liked at the first instant of their `new` interactions, which are in order."""
    history, ts = np.frombuffer(profile, INTERACTION)[-LONGEST_HABITS:], new["ts"][0]
    if ts <= history["ts"][-1]:
        return None
    first = np.frombuffer(new[new["ts"] == ts].tobytes(), INTERACTION)
    next_items = set(first["item"][profiles.as_sequence(first, scale)["strength"] > 0].tolist())
    if not next_items:
        return None
    habits = require_fields(history, HABIT)
    habits["came_next"] = [item in next_items for item in history["item"].tolist()]
    header = np.array([(len(habits), len(next_items), ts - history["ts"][-1] < VISIT_GAP)], REPEAT_SAMPLE)
    return RepeatSamples(header.tobytes(), habits.tobytes())


def joined(drawn: Sequence[RepeatSamples]) -> tuple[bytes, bytes] | None:
    return (b"".join(each.samples for each in drawn), b"".join(each.habits for each in drawn)) if drawn else None
