"""A job's events."""

import concurrent.futures
import datetime
import itertools

import numpy as np
import pytest

import eddy

from .models import BOWL, VECTOR


def feed(job, count):
    job.wait([job.contribute({"x": [1.0]}) for _ in range(count)][-1])


def steps(events):
    return [event.step for event in events if isinstance(event, eddy.StepEvent)]


def test_a_step_reports_its_loss_outputs_and_emits(create):
    def loss(x, w):
        eddy.emit("greatest", eddy.max(x))
        eddy.emit("not a scalar", x)
        return {"loss": eddy.mean((w - x) ** 2) / 2, "size": x.shape[0], "x": x}

    program = eddy.trace(loss, {"x": VECTOR}, parameters={"w": np.float64(0)})
    job = create(program, eddy.optim.SGD(0.5), contributions_per_step=2, steps=1)
    job.contribute({"x": [2.0]})
    job.contribute({"x": [6.0, 6.0, 6.0]}, weight=3)
    *_, event, _ = job.watch(timeout=60)
    report = eddy.StepReport(
        step=1,
        loss=(2 + 3 * 18) / 4,
        metrics={"greatest": 5, "size": 2.5},
        learning_rate=0.5,
        gradient_norm=5,
        contributions=2,
        weight=4,
        skipped=False,
        epoch=0,
    )
    assert event == eddy.StepEvent(cursor=event.cursor, time=event.time, **vars(report))
    status = job.status()
    assert status.last_step == report
    assert status.create_time <= event.time <= datetime.datetime.now(datetime.UTC)


def test_a_watcher_gets_each_event_as_it_happens_and_ends_with_the_job(create):
    job = create(BOWL)
    with job.watch(job.status().cursor, timeout=60) as events:
        feed(job, 1)
        assert steps([next(events)]) == [1]
        for change, state in [(job.pause, "paused"), (job.resume, "running"), (job.cancel, "cancelled")]:
            change()
            event = next(events)
            assert (type(event), event.state, event.step, event.error) == (eddy.StateEvent, state, 1, None)
        assert list(events) == []
        assert events.cursor == event.cursor == job.status().cursor
    assert list(job.watch(event.cursor, timeout=60)) == []


def test_a_watcher_goes_on_from_any_cursor(create):
    job = create()
    feed(job, 5)
    events = list(job.watch(follow=False))
    assert steps(events) == [1, 2, 3, 4, 5]
    assert all(a.cursor < b.cursor for a, b in itertools.pairwise(events))
    for i, event in enumerate(events):
        assert list(job.watch(event.cursor, follow=False)) == events[i + 1 :]


def test_a_watcher_is_told_of_a_gap(create):
    job = create(history=4)
    feed(job, 1)
    early = job.status().cursor
    feed(job, 4)
    assert [type(event) for event in job.watch(early, follow=False)] == [eddy.StepEvent] * 4
    feed(job, 5)
    for cursor in (0, early):
        gap, *rest = job.watch(cursor, follow=False)
        assert (type(gap), steps(rest)) == (eddy.GapEvent, [7, 8, 9, 10])
        assert list(job.watch(gap.cursor, follow=False)) == rest


def test_a_stalled_watcher_holds_nobody_up_and_misses_nothing_unawares(client, create, victim):
    def talkative(x, w):
        return {"loss": eddy.mean(w * x)} | {f"{i:0100}": x[0] for i in range(50)}

    # Some 20 MB of events, which is more than the connection holds.
    program, count = eddy.trace(talkative, {"x": VECTOR}, parameters={"w": np.float64(0)}), 4000
    data = client.create_dataset("data", {"x": np.ones(1)})
    job = create(program, dataset=data, batch_size=1, steps=count, history=100, paused=True)
    first = victim.call("start_watching")
    victim.stall()
    job.resume()
    assert job.wait(timeout=60).step == count
    victim.go_on()
    seen = [(type(first), first.step), *victim.call("finish_watching")]
    for (kind_before, step_before), (kind, step) in itertools.pairwise(seen):
        assert eddy.GapEvent in (kind_before, kind) or step == step_before + (kind is eddy.StepEvent)
    assert seen[-2:] == [(eddy.StepEvent, count), (eddy.StateEvent, count)]


def test_a_watcher_resumes_by_itself_when_its_connection_breaks(create, relayed):
    job, (relay, client) = create(steps=6), relayed
    events = client.job("job").watch(job.status().cursor, timeout=60)
    for first in (1, 4):
        feed(job, 1)
        assert next(events).step == first
        relay.is_mute = True
        feed(job, 2)
        relay.cut()
        assert [next(events).step for _ in range(2)] == [first + 1, first + 2]
    assert [event.state for event in events] == ["succeeded"]


def test_another_thread_can_close_a_watcher(create):
    job = create()
    events = job.watch(job.status().cursor, timeout=60)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        reading = pool.submit(list, events)
        assert not concurrent.futures.wait([reading], timeout=0.05).done
        events.close()
    assert reading.result() == []


def test_a_watcher_ends_with_its_timeout_its_client_or_its_job(client, create):
    job = create()
    with pytest.raises(eddy.DeadlineExceededError):
        list(job.watch(timeout=0.05))
    with eddy.connect(client.address) as other:
        events = other.job("job").watch(timeout=60)
    with pytest.raises(eddy.CancelledError):
        list(events)
    events = job.watch(timeout=60)
    feed(job, 1)
    next(events)
    job.delete()
    with pytest.raises(eddy.NotFoundError):
        list(events)
