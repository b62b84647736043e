"""A few of the generated conversations. `benchmarks/conversations.py` plays many more."""

import pytest

from tests.support.story import play

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", range(27))  # Three for each format and preset.
def test_the_promises_hold(seed):
    assert play(seed).records


@pytest.mark.parametrize(
    ("seed", "size"),
    [
        pytest.param(10444, ((2, 6), 120), id="a fork after one request is drawn for the holdout"),
        pytest.param(69106, ((2, 6), 120), id="a fork's first request is a subagent's"),
        pytest.param(55450, (), id="dropping thinking counts as a rewrite"),
        pytest.param(11800, (), id="the host goes back to the reply to an earlier view"),
        pytest.param(59758, ((2, 6), 120), id="a retry under immediate timing"),
        pytest.param(103100, (), id="a retry under immediate timing, in a long conversation"),
        pytest.param(84000, (), id="the backstop folds the step that holds a pin"),
        pytest.param(21200, (), id="two edits to a part change places before a restart"),
    ],
)
def test_they_hold_in_rare_conversations(seed, size):
    assert play(seed, *size).records


@pytest.mark.parametrize("seed", range(27, 36))
def test_they_hold_where_the_host_names_no_session_and_sends_every_request_twice(seed):
    assert play(seed, unnamed=True, retries=True).records
