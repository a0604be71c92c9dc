import gc
import threading

import pytest

from solver.kernels.team import Team


def test_each_item_is_taken_once():
    taken = []
    Team(4, 0).share(lambda member, first, last: taken.extend(range(first, last)), 10)
    assert sorted(taken) == list(range(10))


def test_a_workers_error_reaches_the_caller_and_the_team_goes_on():
    team, members = Team(3, 0), set()
    with pytest.raises(ZeroDivisionError):
        team.share(lambda member, first, last: 1 / (member - 2), 3)
    team.share(lambda member, first, last: members.add(member), 3)
    assert members == {0, 1, 2}


def test_the_threads_end_with_their_team():
    team, threads = Team(3, 0), set()
    team.share(lambda *_: threads.add(threading.current_thread()), 3)
    del team
    gc.collect()
    for thread in threads - {threading.current_thread()}:
        thread.join(30)
        assert not thread.is_alive()
