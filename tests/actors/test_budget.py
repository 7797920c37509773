"""The budget's decisions, driven through `handle` with no event loop."""

import pytest

from slackwater.actors.budget import Budget, BudgetStatistics
from slackwater.actors.messages import Answer
from slackwater.actors.messages.admission import BudgetFreed, Denied, Ended, Granted, Reserve
from slackwater.actors.messages.streams import AskTokensLeft, CloseTokenAccount, OpenTokenAccount

ACCOUNT = 7


@pytest.fixture
def budget():
    return Budget(working_bytes=100, payload_bytes=10)


def send(budget, *messages):
    return [answer for message in messages for answer in budget.handle(message, 0.0)]


def tokens_left(budget):
    (answer,) = send(budget, AskTokensLeft(1, ACCOUNT))
    return answer.value


def test_reservations_are_granted_up_to_the_limits_exactly(budget):
    assert send(budget, Reserve(1, 60, 4), Reserve(2, 40, 6)) == [Granted(1), Granted(2)]
    assert budget.statistics(0.0) == BudgetStatistics(2, 100, 10, 0)


@pytest.mark.parametrize(("working_bytes", "payload_bytes"), [(101, 1), (1, 11)])
def test_a_reservation_over_either_limit_is_denied_and_holds_nothing(
    budget, working_bytes, payload_bytes
):
    assert send(budget, Reserve(1, working_bytes, payload_bytes)) == [Denied(1)]
    assert budget.statistics(0.0) == BudgetStatistics(0, 0, 0, 0)


def test_the_end_of_a_grant_frees_what_it_held(budget):
    answers = send(budget, Reserve(1, 100, 10), Ended(1), Reserve(2, 100, 10))
    assert answers == [Granted(1), Granted(2)]


def test_only_the_first_release_after_a_denial_is_announced(budget):
    send(budget, Reserve(1, 50), Reserve(2, 50), Reserve(3, 50))
    assert send(budget, Ended(1)) == [BudgetFreed()]
    assert send(budget, Ended(2)) == []


@pytest.mark.parametrize(("returned_bytes", "left"), [(0, 50), (5, 45), (999, 30), (None, 30)])
def test_tokens_are_charged_in_advance_and_refunded_down_to_the_bytes_returned(
    budget, returned_bytes, left
):
    send(budget, OpenTokenAccount(ACCOUNT, 50), Reserve(1, account=ACCOUNT, tokens=20))
    assert tokens_left(budget) == 30
    send(budget, Ended(1, returned_bytes=returned_bytes))
    assert tokens_left(budget) == left


def test_a_denied_reservation_costs_no_tokens(budget):
    send(budget, OpenTokenAccount(ACCOUNT, 50), Reserve(1, 0, 11, ACCOUNT, 20))
    assert tokens_left(budget) == 50


def test_a_call_that_outlives_its_token_account_does_not_reopen_it(budget):
    send(budget, OpenTokenAccount(ACCOUNT, 50), Reserve(1, 0, 5, ACCOUNT, 20))
    send(budget, CloseTokenAccount(ACCOUNT), Ended(1, returned_bytes=0))
    assert send(budget, AskTokensLeft(9, ACCOUNT)) == [Answer(9, 0)]
    assert budget.statistics(0.0) == BudgetStatistics(0, 0, 0, 0)
