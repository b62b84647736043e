"""Who waits for whom among the proxy's threads. Nothing here is timed."""

import asyncio
import sys
import threading

from dost_plugin.core.pacing import give_way
from dost_plugin.transport.proxy import workers


def test_a_slow_call_pauses_while_a_quick_one_has_its_turn(monkeypatch):
    monkeypatch.setattr(workers, "_MOST_PAUSE_RATIO", 10**7)
    order, quick_began, slow_goes_on = [], threading.Event(), threading.Event()

    def slow():
        assert quick_began.wait(30)
        give_way()
        order.append("slow")
        slow_goes_on.set()

    def quick():
        quick_began.set()
        slow_goes_on.wait(0.2)
        order.append("quick")
        return sys.getswitchinterval()

    async def both():
        pool = workers.Workers()
        first = asyncio.create_task(pool.run(slow))
        await asyncio.sleep(0)
        for name in ("_SLICE_SECONDS", "_LONGEST_SLICE_SECONDS"):
            monkeypatch.setattr(workers, name, 30)
        handover = await pool.run(quick)
        await first
        return handover

    usual = sys.getswitchinterval()
    assert asyncio.run(both()) < usual == sys.getswitchinterval()
    assert order == ["quick", "slow"]


def test_a_quick_call_that_needs_the_slow_one_is_not_stuck_behind_its_pause():
    began, done = threading.Event(), threading.Event()

    def slow():
        assert began.wait(30)
        give_way()
        done.set()

    async def both():
        pool = workers.Workers()
        return await asyncio.gather(pool.run(slow), pool.run(lambda: began.set() or done.wait(30)))

    assert asyncio.run(both()) == [None, True]
