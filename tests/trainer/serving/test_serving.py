import base64
import io
import json
import re
import signal
import socket
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest
import schemathesis
import soundfile
from fastapi.testclient import TestClient
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from polars.testing import assert_frame_equal

import stackfit as api
from tests.serving import PATIENCE, Gate, answer_of, submit
from tests.trainer.conftest import sample_table
from trainer.serving.app import create_app
from trainer.serving.hosts import choose_hosts
from trainer.serving.service import Service
from trainer.serving.spools import Room, Spool
from trainer.serving.transfer import SpooledResponse

BRIEFLY = ["train.epochs=1", "train.accelerator=cpu"]
GOOD = {"x": 4.5, "z": -1, "region": "north"}


def client_of(model):
    return TestClient(create_app(Service(model), 100_000))


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


@pytest.fixture(scope="module")
def model():
    return api.fit(sample_table(targets=("label", "price")), target=["label", "price"], overrides=BRIEFLY)


@pytest.fixture(scope="module")
def client(model):
    with client_of(model) as client:
        yield client


NUMBERS = st.sampled_from([1, 2.5, None, True, "3.5", " 7 ", "1,5", "NA", 2**70])
LABELS = st.sampled_from(["north", "South", " south ", "", "NA", "west", None, 3])


@given(
    st.lists(
        st.fixed_dictionaries({"x": NUMBERS, "z": st.just(0.5), "region": LABELS}), min_size=1, max_size=3
    )
)
def test_records_are_read_as_predict_reads_them(model, client, records):
    response = client.post("/predict", json=records)
    try:
        expected = model.predict(records)
    except api.InputError:
        assert response.status_code == 422
    else:
        assert response.json() == expected


@pytest.mark.parametrize(
    ("record", "field"),
    [
        (GOOD | {"x": "tall"}, "x"),
        ({"x": 1, "z": 2}, "region"),
        (GOOD | {"z": [1]}, "z"),
        (GOOD | {"z": 1e300}, "z"),
        (7, None),
    ],
)
def test_a_bad_record_is_named_with_its_field(client, record, field):
    response = client.post("/predict", json=[GOOD, record])
    (fault,) = response.json()["detail"]
    assert (response.status_code, fault["record"], fault["field"]) == (422, 1, field)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b" " * 100_001, 413),
        (b"[" * 50_000, 422),
        (b"[" + b"{}," * 10_000 + b"{}]", 413),
        (b"\xff", 422),
        (b"{}", 422),
        (b"[NaN]", 422),
    ],
    ids=["size", "nesting", "records", "bytes", "no list", "nan"],
)
def test_a_body_past_a_limit_is_refused(client, body, status):
    assert client.post("/predict", content=body).status_code == status


def test_requests_together_make_one_batch_and_keep_their_own_answers(model, monkeypatch):
    requests = [[GOOD | {"x": x, "id": f"{x}-{row}"} for row in range(x)] for x in (1, 3, 2)]
    service, gate = Service(model), Gate(model, monkeypatch, holds=lambda size: size == 5)
    submit(service, [GOOD] * 5)
    gate.wait_until_reached()
    *inquiries, bad = [submit(service, each) for each in [*requests, [{}]]]
    gate.open()
    answers = list(map(answer_of, inquiries))
    assert gate.sizes == [5, 6]
    assert bad.outcome.result(PATIENCE).status == 422
    for request, answer in zip(requests, answers, strict=True):
        assert_frame_equal(pl.DataFrame(answer), pl.DataFrame(model.predict(request)))


def test_fields_are_found_in_any_case_and_in_nested_records():
    rows = [{"a.b.c": row % 7, "Size": row % 3, "y": row / 2} for row in range(30)]
    model = api.fit(rows, "y", overrides=BRIEFLY)
    with client_of(model) as client:
        response = client.post("/predict", json=[{"a": {"b": {"C": 4}}, "SIZE": 2, "size ": 0}])
    assert response.json() == model.predict([{"a.b.c": 4, "Size": 2}])


def test_the_notes_of_predict_come_in_a_header(model, client, caplog):
    records = [GOOD | {"region": "Atlántida\r\n"}, GOOD | {"x": 999_999}]
    with caplog.at_level("WARNING", "stackfit"):
        expected = model.predict(records)
    response = client.post("/predict", json=records)
    assert response.json() == expected
    assert json.loads(response.headers["stackfit-notes"]) == caplog.messages
    assert ["far outside" in caplog.messages[0], "`Atlántida`" in caplog.messages[1]] == [True, True]
    assert "stackfit-notes" not in client.post("/predict", json=[GOOD]).headers


def test_notes_that_would_overflow_a_proxy_are_counted():
    with Spool(Room(1)) as answer:
        header = SpooledResponse(answer, ["é" * 100] * 50).headers["stackfit-notes"]
    assert json.loads(header) == [*["é" * 100] * 5, "and 45 more"]


@pytest.mark.parametrize(
    ("address", "allowed", "host", "status"),
    [
        ("127.0.0.1", [], "localhost:8000", 200),
        ("127.0.0.1", [], "127.0.0.1:9000", 200),
        ("::1", [], "[::1]:8000", 200),
        ("127.0.0.1", [], "models.example", 400),
        ("127.0.0.1", [], "localhost.models.example", 400),
        ("127.0.0.1", [], "localhost:1@models.example", 400),
        ("127.0.0.1", ["Models.example"], "models.example:443", 200),
        ("127.0.0.1", ["*"], "models.example", 200),
        ("0.0.0.0", [], "models.example", 200),
        ("0.0.0.0", ["models.example"], "other.example", 400),
    ],
)
def test_it_answers_only_under_its_own_names(model, address, allowed, host, status):
    client = TestClient(create_app(Service(model), 1000, choose_hosts(address, address, allowed)))
    posted = client.post("/predict", json=[GOOD], headers={"Host": host})
    assert [posted.status_code, client.get("/openapi.json", headers={"Host": host}).status_code] == [
        status
    ] * 2


def test_schemathesis_finds_no_server_error(client):
    schema = client.get("/openapi.json").json()
    record = schema["paths"]["/predict"]["post"]["requestBody"]["content"]["application/json"]["schema"][
        "items"
    ]
    assert record["required"] == ["x", "z", "region"]
    operation = schemathesis.openapi.from_dict(schema)["/predict"]["POST"]

    @settings(max_examples=25, suppress_health_check=list(HealthCheck))
    @given(st.one_of([operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]))
    def check(case):
        body = case.body if isinstance(case.body, bytes) else json.dumps(case.body, default=str)
        assert client.post("/predict", content=body).status_code in (200, 422)

    check()


def test_images_and_audio_come_in_the_body_and_never_by_name(tmp_path):
    image, clip = tmp_path / "image.png", tmp_path / "clip.wav"
    Image.fromarray(np.eye(8, dtype=np.uint8)).save(image)
    soundfile.write(clip, np.sin(np.arange(800)) / 2, 8000)
    frame = pl.DataFrame({"x": np.arange(12.0) % 5}).with_columns(
        image=pl.lit(str(image)), clip=pl.lit(str(clip))
    )
    model = api.fit(frame.with_columns(mask="image"), target="mask", overrides=BRIEFLY)
    record = {"x": 0, "image": encoded(image), "clip": encoded(clip)}
    with client_of(model) as client:
        (answer,) = client.post("/predict", json=[record]).json()
        assert base64.b64decode(answer["mask"]) == model.predict(frame.head(1))["mask"][0]
        assert Image.open(io.BytesIO(base64.b64decode(answer["mask"]))).size == (8, 8)
        for field, value in [
            ("image", str(image)),
            ("clip", str(clip)),
            ("clip", "AAAA"),
            ("image", record["clip"]),
        ]:
            (fault,) = client.post("/predict", json=[record, record | {field: value}]).json()["detail"]
            assert (fault["record"], fault["field"]) == (1, field)
            assert "record-" not in fault["msg"]


def test_forecasts_tags_and_next_tokens_are_served(tmp_path):
    days = [{"day": str(date(2024, 1, 1) + timedelta(day)), "y": day % 7} for day in range(40)]
    tagged = [
        {"words": ["a", "b", "a"][: 1 + row % 3], "tags": ["x", "y", "x"][: 1 + row % 3]} for row in range(20)
    ]
    (tmp_path / "book.txt").write_text("abc " * 50)
    cases = [
        (api.fit(days, "y", overrides=[*BRIEFLY, "data.forecast={time:day,horizon:3}"]), days),
        (api.fit(tagged, "tags", overrides=BRIEFLY), tagged[:3]),
        (
            api.fit(tmp_path / "book.txt", overrides=[*BRIEFLY, "data.next_token={context:8}"]),
            [{"text": "abc "}],
        ),
    ]
    for model, records in cases:
        with client_of(model) as client:
            assert client.post("/predict", json=records).json() == json.loads(
                json.dumps(model.predict(records), default=str)
            )


def test_it_listens_on_loopback_and_finishes_a_request_after_sigterm(model, tmp_path):
    model.save(tmp_path / "model.ckpt")
    command = [Path(sys.executable).with_name("stackfit"), "serve", tmp_path / "model.ckpt", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.search(r"http://127\.0\.0\.1:(\d+)", server.stdout.readline())[1])
            body = json.dumps([GOOD]).encode()
            with socket.create_connection(("127.0.0.1", port)) as connection:
                connection.sendall(
                    b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(body)
                )
                assert httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).json()["status"] == "ok"
                misnamed = httpx.get(
                    f"http://127.0.0.1:{port}/health", headers={"Host": "x"}, trust_env=False
                )
                assert misnamed.status_code == 400
                server.send_signal(signal.SIGTERM)
                connection.sendall(body)
                assert b"label_p_yes" in connection.makefile("rb").read()
            assert server.wait(20) == 0
        finally:
            server.kill()
