"""Each guide is followed: its files are saved and its commands run. They must print what it shows, numbers aside."""

import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient

import stackfit as api
from tests import published
from tests.guide_data import STAND_INS
from trainer.serving.app import create_app
from trainer.serving.service import Service

ROOT = Path(__file__).parents[1]
GUIDES = sorted((ROOT / "docs" / "guides").glob("*.md"))
SAVED_FILE = re.compile(r"as `([\w.]+)`:\n\n```\w+\n(.*?)```", re.DOTALL)
BRIEFLY = ["train.max_steps=2", "train.accelerator=cpu"]


def commands_of(text):
    """Each with the lines that are shown after it."""
    for block in re.findall(r"```console\n(.*?)```", text, re.DOTALL):
        for entry in re.split(r"(?m)^\$ ", block)[1:]:
            command, *shown = entry.splitlines()
            yield shlex.split(command), [line for line in shown if line and not line.startswith("[...")]


def without_numbers(line):
    return " ".join(re.sub(r"-?\d[\d,.]*(e-?\d+)?", " ", line).split())


class Shell:
    """The programs that the guides use. Each runs a command, and checks the lines that are shown for it."""

    def __init__(self, stackfit, monkeypatch):
        self.run_stackfit, self.monkeypatch, self.client = stackfit, monkeypatch, None

    def stackfit(self, words, shown):
        if words[0] == "serve":  # test_serving.py starts a real server
            self.client = TestClient(create_app(Service(api.load(words[1])), 10_000))
            return
        is_refused = any("never runs code unasked" in line for line in shown)
        briefly = BRIEFLY if words[0] == "train" else []
        result = self.run_stackfit(*words, *briefly, status=2 if is_refused else int(words[0] == "drift"))
        printed = result.out + result.err
        assert set(map(without_numbers, shown)) <= set(map(without_numbers, printed.splitlines())), printed

    def head(self, words, shown):
        assert Path(words[1]).read_text().splitlines()[0] == shown[0]

    def grep(self, words, shown):
        _, pattern, source, _, out = words
        lines = Path(source).read_text().splitlines(keepends=True)
        Path(out).write_text("".join(line for line in lines if re.search(pattern, line)))

    def python(self, words, shown):
        self.monkeypatch.setattr(sys, "argv", words)
        runpy.run_path(ROOT / words[0], run_name="__main__")

    def curl(self, words, shown):
        address, _, body = words
        response = self.client.post(
            address.removeprefix("localhost:8000"), content=Path(body[1:]).read_bytes()
        )
        answer, expected = response.json(), json.loads("".join(shown))
        if response.is_success:
            assert list(map(list, answer)) == list(map(list, expected))
        else:
            assert answer == expected


@pytest.fixture
def tiny_models(tmp_path, monkeypatch):
    text, image = (
        published.text_model(tmp_path / "text_model"),
        published.image_model(tmp_path / "image_model"),
    )
    monkeypatch.setattr("trainer.inputs.pieces.coverage.ENGLISH_MODEL", str(text))
    monkeypatch.setattr("trainer.inputs.image.encoder.PRETRAINED_MODEL", str(image))
    monkeypatch.setattr("trainer.inputs.image.encoder.PRETRAINED_SIDE", 16)


@pytest.mark.parametrize("guide", GUIDES, ids=lambda path: path.stem)
def test_the_guide_can_be_followed(guide, stackfit, monkeypatch, request):
    text, shell = guide.read_text(), Shell(stackfit, monkeypatch)
    if "network: pretrained" in text:
        request.getfixturevalue("tiny_models")
    for mention, make in STAND_INS.items():
        if mention in text:
            make(np.random.default_rng(0))
    for name, content in SAVED_FILE.findall(text):
        Path(name).write_text(content)
    commands = list(commands_of(text))
    assert commands
    for (program, *words), shown in commands:
        getattr(shell, program)(words, shown)
