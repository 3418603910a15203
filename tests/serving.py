"""For tests of serving: holding the network up at a chosen batch, so that no test depends on a stopwatch."""

import json
import threading
import time

from trainer.serving.spools import Room, Spool

PATIENCE = 60


class Gate:
    """Records the size of each batch, and holds those that `holds` chooses until it is opened."""

    def __init__(self, model, monkeypatch, holds):
        self.sizes, self._reached, self._opened = [], threading.Event(), threading.Event()
        run = model.network.run_with_steps

        def held(batch, *rest):
            self.sizes.append(batch.size)
            if holds(batch.size):
                self._reached.set()
                assert self._opened.wait(PATIENCE)
            return run(batch, *rest)

        monkeypatch.setattr(model.network, "run_with_steps", held)

    def wait_until_reached(self):
        assert self._reached.wait(PATIENCE)

    def open(self):
        self._opened.set()


def submit(service, records):
    body = Spool(room := Room(1 << 30))
    body.write(json.dumps(records).encode())
    return service.submit(body, Spool(room))


def answer_of(inquiry):
    assert isinstance(inquiry.outcome.result(PATIENCE), list)
    with inquiry.body, inquiry.answer as answer:
        return json.loads(answer.read())


def wait_for(condition):
    end = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.01)
