"""`serve` bounds the work of a request: it is measured first, worked in slices, and ends with its client."""

import base64
import gzip
import io
import json
import signal
import socket
import struct
import subprocess
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import date, timedelta
from http.client import HTTPConnection, HTTPResponse

import numpy as np
import polars as pl
import psutil
import pytest
import uvicorn
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFile
from polars.testing import assert_frame_equal

import stackfit as api
from tests.scenarios.test_audio import saved, tone
from tests.serving import PATIENCE, Gate, answer_of, submit, wait_for
from trainer.inputs.audio.clips import AudioFile
from trainer.serving import app, lanes, sizes, transfer
from trainer.serving.app import create_app
from trainer.serving.service import Service

BRIEFLY = ["train.max_steps=2", "train.accelerator=cpu"]
MAX_BODY = 16 << 20
ROW = {"x": 1.5, "kind": "a"}


def in_base64(content):
    return base64.b64encode(content).decode()


def picture(width, height, format="png", mode="L", **options):
    Image.linear_gradient("L").resize((width, height)).convert(mode).save(
        file := io.BytesIO(), format, **options
    )
    return in_base64(file.getvalue())


def png_header(width, height, depth=8, colour=0):
    """Without its pixels, since no test should have to make them."""

    def chunk(name, content):
        return len(content).to_bytes(4) + name + content + zlib.crc32(name + content).to_bytes(4)

    header = chunk(b"IHDR", struct.pack(">2I5B", width, height, depth, colour, 0, 0, 0))
    return in_base64(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(b"")) + chunk(b"IEND", b""))


def days(count, **more):
    return [{"day": str(date(2024, 1, 1) + timedelta(day)), "y": day % 7, **more} for day in range(count)]


def fit_all(root):
    """For each kind of model, a function that trains it, and an ordinary request."""
    random = np.random.default_rng(0)
    for index in range(12):
        Image.fromarray(random.integers(0, 255, (16, 16), np.uint8)).save(root / f"{index}.png")
        Image.fromarray(np.tri(16, k=index - 6, dtype=np.uint8)).save(root / f"mask-{index}.png")
        (root / f"{index}.wav").write_bytes(saved(tone(300 + 90 * index)))
    np.savez(root / "windows.npz", values=random.normal(size=(40, 2, 2)), y=np.arange(40) % 2)
    (root / "book.txt").write_text("abc " * 50)

    def rows(count=40, **cells):
        return [
            {"y": "ab"[row % 2]} | {name: cell(row) for name, cell in cells.items()} for row in range(count)
        ]

    def fit(records, *overrides):
        return lambda: api.fit(records, "y", overrides=[*BRIEFLY, *overrides])

    image, words = (lambda row: str(root / f"{row}.png")), (lambda row: ["a", "b", "c"][: 1 + row % 3])
    steps = [{"id": str(row // 4), "t": row % 4, "x": row % 5, "y": "ab"[row // 4 % 2]} for row in range(80)]
    attention = "network.layers=[{type:embedding,size:8},{type:attention,heads:2},global_pool,head]"
    texts = rows(text=lambda row: f"a b {row} c")
    return {
        "table": (fit(rows(x=lambda row: row % 7 / 2, kind=lambda row: "abc"[row % 3])), [ROW]),
        "classes": (
            fit(
                rows(4000, x=lambda row: row % 7 / 2, y=lambda row: f"c{row % 2000}"),
                "data.types={y:category}",
            ),
            [{"x": 1}],
        ),
        "image": (fit(rows(12, image=image)), [{"image": picture(40, 30)}]),
        "mask": (
            fit(rows(12, image=image, y=lambda row: str(root / f"mask-{row}.png"))),
            [{"image": picture(40, 30)}],
        ),
        "audio": (
            fit(rows(12, clip=lambda row: str(root / f"{row}.wav"))),
            [{"clip": in_base64(saved(tone(400)))}],
        ),
        "text": (fit(texts, "data.types={text:text}"), [{"text": "a b"}]),
        "attention": (fit(texts, "data.types={text:text}", attention), [{"text": "a b"}]),
        "tags": (fit(rows(words=words, y=words)), [{"words": ["a", "c"]}]),
        "array": (fit(root / "windows.npz"), [{"values": [[1, 2], [3, 4]]}]),
        "series": (
            fit(steps, "data.sequence={id:id,order:t}"),
            [{"id": "s", "t": t, "x": t} for t in range(3)],
        ),
        "forecast": (
            fit(
                days(400, shop="a") + days(400, shop="b"),
                "data.forecast={time:day,id:shop,horizon:60,history:60}",
            ),
            days(70, shop="a"),
        ),
        "next token": (
            lambda: api.fit(root / "book.txt", overrides=[*BRIEFLY, "data.next_token={context:8}"]),
            [{"text": "abc "}],
        ),
    }


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """From a kind to its model and an ordinary request. Each is trained when it is first asked for."""
    recipes, models = fit_all(tmp_path_factory.mktemp("served")), {}

    def get(kind):
        fit, ordinary = recipes[kind]
        models[kind] = models.get(kind) or fit()
        return models[kind], ordinary

    return get


KINDS = [
    "table",
    "classes",
    "image",
    "mask",
    "audio",
    "text",
    "tags",
    "array",
    "series",
    "forecast",
    "next token",
]


def client_of(model, **options):
    return TestClient(create_app(Service(model, **options), MAX_BODY))


TOO_LARGE = {
    "a huge picture": ("image", lambda: [{"image": png_header(12_000, 12_000)}]),
    "beyond what Pillow opens": ("image", lambda: [{"image": png_header(60_000, 60_000)}]),
    "a thin picture": ("image", lambda: [{"image": png_header(1, 20_000_000)}]),
    "16-bit colour": ("image", lambda: [{"image": png_header(4000, 4000, 16, 2)}]),
    "many pictures": ("image", lambda: [{"image": png_header(4000, 4000)}] * 100),
    "a huge mask": ("mask", lambda: [{"image": png_header(6000, 6000)}]),
    "sounds at 1 Hz": ("audio", lambda: [{"clip": in_base64(saved(np.zeros(599), 1))}] * 2000),
    "long silence": (
        "audio",
        lambda: [
            {
                "clip": in_base64(
                    saved(np.zeros((1, 8)), 48_000, "FLAC")[:22]
                    + (48_000 * 599).to_bytes(4)
                    + saved(np.zeros((1, 8)), 48_000, "FLAC")[26:]
                )
            }
        ],
    ),
    "a long text": ("text", lambda: [{"text": "a " * 4_000_000}]),
    "a text too long to attend to": ("attention", lambda: [{"text": "a " * 50_000}]),
    "a long list": ("tags", lambda: [{"words": ["a"] * 2_000_000}]),
    "many lists": ("table", lambda: [ROW | {"other": [[]] * 2_000_000}]),
    "many classes": ("classes", lambda: [{"x": 1}] * 10_000),
    "an id in every row of the horizon": ("forecast", lambda: days(1, shop="s" * 8_000_000)),
}


@pytest.mark.parametrize("case", TOO_LARGE)
def test_too_much_work_is_refused_before_it_is_done(trained, monkeypatch, case):
    kind, make_records = TOO_LARGE[case]
    (model, ordinary), records = trained(kind), make_records()
    client = client_of(model)
    with monkeypatch.context() as patch:
        for owner, name in [
            (ImageFile.ImageFile, "load"),
            (AudioFile, "decode"),
            (model.network, "run_with_steps"),
        ]:
            patch.setattr(owner, name, lambda *_: pytest.fail("it was worked on"))
        assert client.post("/predict", json=records).status_code == 413
    assert client.post("/predict", json=ordinary).status_code == 200


def test_the_refusal_names_the_record_and_a_remedy_that_works(trained):
    (model, _), records = trained("mask"), [{"image": picture(8, 8)}, {"image": picture(600, 500)}]
    (fault,) = client_of(model, max_decoded=16 << 20).post("/predict", json=records).json()["detail"]
    assert (fault["record"], "the limit is 2; " in fault["msg"], "--max-decoded" in fault["msg"]) == (
        1,
        True,
        True,
    )
    answers = client_of(model, max_decoded=128 << 20).post("/predict", json=records).json()
    assert Image.open(io.BytesIO(base64.b64decode(answers[1]["y"]))).size == (600, 500)


def test_a_photo_of_48_megapixels_is_answered(trained):
    response = client_of(trained("image")[0]).post(
        "/predict", json=[{"image": picture(8000, 6000, "jpeg", "RGB")}]
    )
    assert response.status_code == 200


def test_many_series_are_counted_before_their_windows_are_cut(trained, monkeypatch):
    model, _ = trained("forecast")
    client = client_of(model, max_decoded=64 << 20)
    monkeypatch.setattr(model.loader, "read_input_rows", lambda *_: pytest.fail("they were cut"))
    response = client.post("/predict", json=[days(1, shop=str(shop))[0] for shop in range(10_000)])
    assert (response.status_code, "10,000 series" in response.text) == (413, True)


@pytest.mark.parametrize(
    ("kind", "records"),
    [
        ("forecast", [{"day": day, "y": 1, "shop": "a"} for day in ("1000-01-01", "9000-01-01")]),
        ("forecast", [{"day": "9999-12-31", "y": 1, "shop": "a"}]),
        ("array", [{"values": [["a" * 100_000, *[0] * 100_000]]}]),
        ("audio", [{"clip": in_base64(saved(np.zeros(7200), 1))}]),
        ("table", [{"x": "a" * 1_000_000, "kind": "a"}]),
        ("table", [{}] * 10_000),
    ],
    ids=["centuries apart", "the last day", "a string in an array", "hours", "a long cell", "all wrong"],
)
def test_records_that_cannot_be_read_get_a_short_refusal(trained, kind, records):
    response = client_of(trained(kind)[0]).post("/predict", json=records)
    assert (response.status_code, len(response.content) < 5000) == (422, True)


def test_a_compressed_body_is_not_unpacked(trained):
    body = gzip.compress(json.dumps([ROW]).encode())
    response = client_of(trained("table")[0]).post(
        "/predict", content=body, headers={"Content-Encoding": "gzip"}
    )
    assert response.status_code == 422


def spread(kind, ordinary):
    """Several different samples."""
    if kind in ("series", "forecast"):
        name, value = ("id", "x") if kind == "series" else ("shop", "y")
        return [
            row | {name: id_, value: row[value] * len(id_)} for id_ in ("a", "bb", "ccc") for row in ordinary
        ]
    others = {
        "table": [ROW | {"x": 999_999, "id": "far"}, ROW | {"kind": "new", "id": "new"}],
        "classes": [{"x": 2}, {"x": None}],
        "image": [{"image": picture(9, 70)}, {"image": picture(30, 30, "jpeg")}],
        "audio": [{"clip": in_base64(saved(tone(900, seconds=each)))} for each in (0.1, 1)],
        "text": [{"text": "c " * 50}, {"text": ""}],
        "tags": [{"words": ["b"] * 9}, {"words": ["new"]}],
        "array": [{"values": [[0, 1]] * 2}, {"values": [[5, 5], [0.5, 9]]}],
        "next token": [{"text": "ab"}, {"text": "abc a"}],
    }
    return [*ordinary, *others["image" if kind == "mask" else kind]]


@pytest.mark.parametrize("kind", KINDS)
def test_slices_give_the_answers_and_the_notes_of_predict(trained, monkeypatch, tmp_path, caplog, kind):
    model, ordinary = trained(kind)
    records, on_disk = spread(kind, ordinary), []
    for index, record in enumerate(records):
        paths = {name: tmp_path / str(index) for name in record.keys() & {"image", "clip"}}
        for name, path in paths.items():
            path.write_bytes(base64.b64decode(record[name]))
        on_disk.append(record | paths)
    caplog.clear()
    expected = json.dumps(
        model.predict(on_disk), default=lambda v: in_base64(v) if isinstance(v, bytes) else str(v)
    )
    monkeypatch.setattr(sizes, "SLICE_BYTES", 1)
    monkeypatch.setattr(lanes, "CEILINGS", (0, np.inf))
    gate = Gate(model, monkeypatch, holds=lambda size: False)
    response = client_of(model).post("/predict", json=records)
    assert gate.sizes == [1, 1, 1]
    assert_frame_equal(pl.DataFrame(response.json()), pl.DataFrame(json.loads(expected)), abs_tol=1e-5)
    assert json.loads(response.headers.get("stackfit-notes", "[]")) == caplog.messages


ODD = st.recursive(
    st.sampled_from(
        [None, True, 0, -1, 1e308, 2**70, "", " ", "a", "\0", "0001-01-01", "9999-12-31", "1e999", "AAAA"]
    ),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)


@pytest.mark.parametrize("kind", KINDS)
def test_no_value_gives_a_server_error(trained, kind):
    model, ordinary = trained(kind)
    client, record = client_of(model), ordinary[0]

    @settings(max_examples=30)
    @given(
        st.lists(st.fixed_dictionaries({name: st.just(record[name]) | ODD for name in record}), max_size=2)
    )
    def check(records):
        assert client.post("/predict", json=records).status_code in (200, 413, 422)

    check()


def test_running_out_of_memory_costs_only_that_request(trained, monkeypatch):
    model, ordinary = trained("table")
    client = client_of(model)
    with monkeypatch.context() as patch:
        patch.setattr(model.network, "run_with_steps", lambda _: np.empty(2**60, np.uint8))
        assert client.post("/predict", json=ordinary).status_code == 503
    assert client.post("/predict", json=ordinary).status_code == 200


def test_a_small_request_does_not_wait_for_a_large_one(trained, monkeypatch):
    model, ordinary = trained("classes")
    expected = model.predict(ordinary)
    service, gate = Service(model), Gate(model, monkeypatch, holds=lambda size: size > 1)
    large = submit(service, ordinary * 100)
    gate.wait_until_reached()
    assert answer_of(submit(service, ordinary)) == expected
    assert not large.outcome.done()
    gate.open()
    assert len(answer_of(large)) == 100


def test_a_smaller_request_gets_its_turn_between_two_slices(trained, monkeypatch):
    model, ordinary = trained("classes")
    monkeypatch.setattr(lanes, "CEILINGS", (0, np.inf))
    service, gate = Service(model), Gate(model, monkeypatch, holds=lambda size: True)
    large = submit(service, ordinary * 200)
    gate.wait_until_reached()
    smaller = submit(service, ordinary * 3)
    gate.open()
    assert [len(answer_of(each)) for each in (large, smaller)] == [200, 3]
    assert (gate.sizes.index(3), len(gate.sizes) > 3) == (1, True)


@contextmanager
def listening(service):
    """A server of this test's own, in a thread. It gives a function that connects to it."""
    server = uvicorn.Server(uvicorn.Config(create_app(service, MAX_BODY), log_config=None, lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as connections:
        address, thread = listener.getsockname(), threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield lambda: connections.enter_context(socket.create_connection(address, PATIENCE))
        finally:
            connections.close()
            server.should_exit = True
            thread.join(PATIENCE)


def send(connection, body, stated=None):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {stated or len(body)}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return connection


def status_of(connection):
    with HTTPResponse(connection) as response:
        response.begin()
        response.read()
        return response.status


@pytest.fixture
def rooms(monkeypatch):
    """Those of the apps that the test makes."""
    made, make = [], app.Room
    monkeypatch.setattr(app, "Room", lambda size: made.append(make(size)) or made[-1])
    return made


def test_work_stops_with_its_client(trained, monkeypatch):
    model, ordinary = trained("classes")
    service, gate = Service(model), Gate(model, monkeypatch, holds=lambda size: True)
    inquiries, submit_to_service = [], service.submit
    monkeypatch.setattr(
        service, "submit", lambda *spools: inquiries.append(submit_to_service(*spools)) or inquiries[-1]
    )
    with listening(service) as connect:
        running = send(connect(), ordinary * 1000)
        gate.wait_until_reached()
        send(connect(), ordinary * 900).close()
        running.close()
        wait_for(lambda: [each.is_abandoned for each in inquiries] == [True, True])
        gate.open()
        assert service.lanes.wait_until_idle(PATIENCE)
    assert len(gate.sizes) == 1


def test_uploads_that_stall_time_out_and_leave_nothing_behind(trained, monkeypatch, rooms):
    monkeypatch.setattr(transfer, "STALL_SECONDS", 1)
    with listening(Service(trained("table")[0])) as connect:
        stalled = [send(connect(), b" " * 100_000, stated=MAX_BODY) for _ in range(40)]
        assert status_of(send(connect(), [ROW])) == 200
        assert [status_of(each) for each in stalled] == [408] * 40
        assert [each.recv(1) for each in stalled] == [b""] * 40
        assert rooms[0].used == 0


def test_large_requests_cannot_crowd_small_ones_out(trained, rooms):
    padded = [ROW | {"other": " " * 100_000}]
    with listening(Service(trained("table")[0])) as connect:
        rooms[0].size = 250_000
        stalled = send(connect(), b" " * 200_000, stated=MAX_BODY)
        wait_for(lambda: rooms[0].used == 200_000)
        assert [status_of(send(connect(), each)) for each in (padded, [ROW])] == [429, 200]
        stalled.close()
        wait_for(lambda: rooms[0].used == 0)
        assert status_of(send(connect(), padded)) == 200


def test_an_answer_that_is_never_read_is_dropped(trained, monkeypatch, rooms):
    monkeypatch.setattr(transfer, "STALL_SECONDS", 1)
    model, ordinary = trained("classes")
    with listening(Service(model)) as connect:
        unread = send(connect(), ordinary * 400)
        assert unread.recv(12) == b"HTTP/1.1 200"
        assert rooms[0].used > 20_000_000
        wait_for(lambda: rooms[0].used == 0)


@contextmanager
def serving(model, folder, preamble=""):
    """`stackfit serve` in a process of its own, and its port."""
    model.save(folder / "model.ckpt")
    program = f"{preamble}\nfrom trainer.cli.main import run\nrun()"
    command = [sys.executable, "-c", program, "serve", folder / "model.ckpt", "--port", "0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server, int(server.stdout.readline().partition("/predict")[0].rpartition(":")[2])
        finally:
            if server.poll() is None:
                server.kill()


STUCK_IN_A_DECODER = """
import threading
from trainer.inputs.audio.clips import AudioFile
from trainer.serving import server
server.GRACE_SECONDS = 1
AudioFile.decode = lambda *_: print("decoding", flush=True) or threading.Event().wait()
"""


@pytest.mark.slow
def test_sigterm_keeps_its_deadline_though_a_decoder_never_returns(trained, tmp_path, monkeypatch):
    model, ordinary = trained("audio")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with (
        serving(model, tmp_path, STUCK_IN_A_DECODER) as (server, port),
        socket.create_connection(("127.0.0.1", port), PATIENCE) as connection,
    ):
        send(connection, ordinary)
        assert server.stdout.readline() == "decoding\n"
        assert len(list(tmp_path.glob("*/record-*"))) == 1
        server.send_signal(signal.SIGTERM)
        assert status_of(connection) == 503
        assert server.wait(PATIENCE) == 0
    assert list(tmp_path.glob("*/record-*")) == []


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
def test_the_largest_requests_at_once_fit_in_2_gb(trained, tmp_path):
    model, ordinary = trained("mask")
    largest, middling = (
        [{"image": picture(4000, 4000, mode="RGB")}],
        [{"image": picture(2700, 2700, mode="RGB")}],
    )
    padded = [ordinary[0] | {"other": [{"a": 0}] * 1_000_000}]

    def ask(records):
        connection = HTTPConnection("127.0.0.1", port, timeout=5 * PATIENCE)
        connection.request("POST", "/predict", json.dumps(records).encode())
        with connection.getresponse() as response:
            return response.status

    with serving(model, tmp_path) as (server, port), ThreadPoolExecutor(16) as clients:
        assert set(clients.map(ask, [largest, middling, padded, ordinary] * 4)) == {200}
        with open(f"/proc/{server.pid}/status") as status:  # noqa: PTH123
            (peak_kib,) = [int(line.split()[1]) for line in status if line.startswith("VmHWM")]
        assert peak_kib * 1024 < 2e9
