"""The tests of `merge` and `forget` on one shard, run again on four."""

# ruff: noqa: F401
import pytest

from tests.core.conftest import learn
from tests.core.test_best_sellers import (
    test_a_visit_that_turns_out_to_be_anothers_takes_its_purchase_along,
)
from tests.core.test_bought_together import test_a_merge_counts_no_order_again
from tests.core.test_fatigue import shop, test_it_follows_merge_and_forget
from tests.core.test_outcomes import (
    test_a_visit_in_a_shared_browser_goes_to_whoever_logs_in,
    test_forgetting_erases_showings_and_leaves_the_totals,
    test_showings_follow_a_merge,
)
from tests.core.test_people import (
    test_a_guest_is_personalised_and_takes_that_into_the_account,
    test_a_guests_late_events_follow_a_chain_of_merges,
    test_a_tombstone_drops_older_events_only,
    test_an_older_forget_never_shortens_a_tombstone,
    test_forget_erases_dead_letters_of_any_shape,
    test_forgetting_takes_nothing_from_other_users,
    test_merging_keeps_the_later_rating_and_one_vote,
    test_no_trace_of_a_forgotten_id_is_left,
)
from tests.core.test_shared_browsers import (
    test_a_family_shares_a_browser,
    test_a_forget_that_overtakes_its_merge_still_takes_the_visit,
    test_a_long_visit_moves_whole_and_a_deleted_item_does_not_return,
    test_a_visit_moves_though_the_account_had_the_item_in_between,
    test_a_visit_with_no_login_stays_with_the_last_account,
    test_each_has_their_own_visit_in_any_order_and_the_latest_merge_stands,
    test_events_with_no_times_go_by_their_arrival,
    test_forgetting_one_leaves_the_other_with_only_their_own,
    test_logins_that_follow_their_visits_in_one_batch_tell_one_item_apart,
    test_the_list_loses_the_visit_too,
    test_what_the_account_did_itself_meanwhile_stays,
    test_what_the_other_overwrote_comes_back,
)
from tests.core.test_taking_back import test_forget_takes_the_weight_however_it_came
from tests.core.test_time import test_a_guest_who_rates_just_after_their_account_is_forgotten_does_not_expire
from tests.experiments.test_results import (
    test_a_guests_earlier_exposure_decides_the_accounts_arm,
    test_a_record_outlives_the_logs,
    test_forget_erases_a_record_even_of_a_stopped_experiment,
)


@pytest.fixture
def open_recs(open_sharded):
    return open_sharded
