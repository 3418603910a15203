import numpy as np
import pytest
import torch
from scipy.signal import ShortTimeFFT, get_window

from layers.declarations import parse_layers
from layers.errors import InputError
from layers.kinds.boundary.spec import Input
from layers.kinds.mel_spectrogram.spec import MelSpectrogram
from layers.preference import preference
from layers.runtime.batch import Batch
from layers.runtime.network import Network
from layers.wiring import wire

RATE = 16_000


def graph(options, source=None, engine="torch"):
    layers = parse_layers([{"type": "mel_spectrogram", "name": "mel"} | options])
    return wire(layers, {"x": source or Input(shape=[4000], rate=RATE)}, prefer=preference(engine))


@pytest.mark.parametrize("engine", ["reference", "torch"])
@pytest.mark.parametrize("scale", ["htk", "slaney"])
def test_it_equals_scipys_transform_under_transformers_filters(engine, scale):
    """Those filters are torchaudio's with `htk`, and librosa's with `slaney`."""
    audio_utils = pytest.importorskip("transformers.audio_utils")
    times = np.arange(4000) / RATE
    wave = 0.5 * np.sin(2e4 * times**2) + np.random.default_rng(0).normal(0, 0.01, 4000)
    norm = "slaney" if scale == "slaney" else None
    filters = audio_utils.mel_filter_bank(201, 40, 50, 7600, RATE, norm=norm, mel_scale=scale)
    power = ShortTimeFFT(get_window("hann", 400), 160, RATE).spectrogram(wave, p0=0, p1=26)
    options = {"bands": 40, "window": 400, "hop": 160, "low": 50, "high": 7600, "scale": scale}
    batch = Batch(1, {"x": torch.tensor(wave[None], dtype=torch.float32)}, {})
    found = Network(graph(options, engine=engine)).run(batch)["mel"]
    np.testing.assert_allclose(found[0, 0], np.log(filters.T @ power + 1e-5), atol=1e-4, rtol=0)


def test_a_tone_is_loudest_in_its_band():
    """1,000 Hz is 1,000 mel, and 8,000 Hz is 2,840 mel, so the peak of band 22 of 64 lies at 1,005 mel."""
    wave = torch.sin(torch.arange(4000) * (2 * torch.pi * 1000 / RATE))
    found = Network(graph({})).run(Batch(1, {"x": wave[None]}, {}))["mel"]
    assert found.shape == (1, 1, 64, 16)
    assert found[0, 0].argmax(0).unique().tolist() == [22]


@pytest.mark.parametrize(("rate", "window"), [(100, 128), (8000, 256), (44_100, 1024), (384_000, 8192)])
def test_the_default_window_follows_the_rate(rate, window):
    assert MelSpectrogram(rate=rate).window_samples == window


@pytest.mark.parametrize(
    ("options", "source", "message"),
    [
        ({"rate": 8000}, None, "its input has 16,000 samples in a second"),
        ({}, Input(shape=[100]), "sample rate of its input is not known"),
        ({"rate": 8000}, Input(shape=[1, 8, 8]), "needs a waveform"),
        ({"high": 9000}, None, "cannot hold 9000 Hz"),
        ({"low": 500, "high": 400}, None, "no range"),
    ],
)
def test_mistakes_are_named(options, source, message):
    with pytest.raises(InputError, match=message):
        graph(options, source)
