"""No sound is erased on the way in: by its channels, by its header, or by the default rate."""

import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stackfit as api
from layers.errors import InputError
from tests.scenarios.test_audio import job_for, saved, tone, write_tones
from trainer.inputs.audio.channels import mix_channels
from trainer.inputs.audio.clips import AudioFile

soundfile = pytest.importorskip("soundfile")

SOUND, OTHER = tone(440, seconds=1), tone(1700, seconds=1)
NOISE = np.random.default_rng(0).normal(0, 0.1, (2, 8000))
LATE = np.arange(8000) >= 7000


def decoded(content, rate=8000):
    return AudioFile(content, "clip").decode(rate)


def strength(wave, sound):
    """How much of the sound the wave holds."""
    return abs(wave @ sound / (sound @ sound))


@pytest.mark.parametrize(
    ("channels", "sound"),
    [
        ([SOUND, -SOUND], SOUND),
        ([NOISE[0], -NOISE[0]], NOISE[0]),
        ([SOUND, -0.7 * SOUND], SOUND),
        ([SOUND + NOISE[0] / 3, NOISE[1] / 3 - SOUND], SOUND),
        ([SOUND / 9 + 0.4, 0.4 - SOUND / 9], SOUND / 9),
        ([OTHER + SOUND / 4, OTHER - SOUND / 4], SOUND / 4),
        ([SOUND, np.where(LATE, -SOUND, SOUND)], SOUND * LATE),
        ([SOUND, -SOUND, OTHER, -OTHER], OTHER),
        ([OTHER, 0 * SOUND, SOUND, -SOUND, OTHER, 0 * SOUND], SOUND),
        ([0.5 * np.sin(2 * np.pi * (440 * np.arange(8000) / 8000 + turn / 3)) for turn in range(3)], SOUND),
    ],
    ids=["tone", "noise", "uneven", "hiss", "offset", "hum", "in part", "pairs", "of six", "three phases"],
)
def test_a_sound_survives_channels_that_cancel(channels, sound):
    wave = decoded(saved(np.stack(channels, 1), subtype="FLOAT"))
    assert strength(wave, sound) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    "channels",
    [
        [SOUND, 0.3 * SOUND],
        [SOUND, 0 * SOUND],
        [SOUND, OTHER],
        [SOUND, tone(443, seconds=1)],
        list(NOISE),
        [NOISE[0], np.roll(NOISE[0], 9)],
        list(np.random.default_rng(1).normal(0, 0.1, (6, 8000))),
    ],
    ids=["panned", "one side", "two sounds", "beats", "unrelated", "delayed", "surround"],
)
def test_ordinary_channels_are_averaged(channels):
    channels = np.stack(channels, 1).astype(np.float32)
    assert np.array_equal(mix_channels(channels), channels.mean(1))


def test_opposed_channels_predict_as_one_of_them_does(tmp_path):
    model = api.fit(write_tones(tmp_path / "clips", 6), overrides=["train.epochs=2", "train.accelerator=cpu"])
    wave = tone(300)
    opposed = np.stack([wave, -wave], 1)
    cells = [wave, opposed, np.tile(opposed, 2), saved(opposed, subtype="FLOAT")]
    first, *others = (model.predict([{"audio": cell}])[0] for cell in cells)
    assert others == [pytest.approx(first, abs=1e-3)] * 3


def mp3(rate=44_100, channels=1, hertz=440):
    """Of varying bit rate: it starts with noise, whose frames are large."""
    wave = tone(hertz, rate, 3)
    wave[: rate // 3] = np.random.default_rng(0).uniform(-0.5, 0.5, rate // 3)
    return saved(np.tile(wave[:, None], channels), rate, "MP3")


def without_length(content):
    """The first frame holds the Xing header, and the second starts with the same two bytes."""
    return content[content.index(content[:2], content.index(b"LAME") + 36) :]


def pitch(wave, rate=8000):
    return np.abs(np.fft.rfft(wave)).argmax() * rate / len(wave)


TAG = b"ID3\x03\x00\x00\x00\x00\x01\x00" + b"\xff\xfb\x90\x00" * 32


@pytest.mark.parametrize(("rate", "channels"), [(44_100, 1), (48_000, 2), (22_050, 2), (8000, 1)])
@pytest.mark.parametrize("tag", [b"", TAG], ids=["bare", "tagged"])
def test_an_mp3_without_its_length_is_read_to_its_end(rate, channels, tag):
    wave = decoded(tag + without_length(mp3(rate, channels)))
    assert len(wave) / 8000 == pytest.approx(3.1, abs=0.1)
    assert pitch(wave[-4000:]) == pytest.approx(440, abs=3)


def test_an_mp3_with_its_length_is_read_as_libsndfile_reads_it():
    content = TAG + mp3(8000) + b"TAG".ljust(128)
    assert np.array_equal(decoded(content), soundfile.SoundFile(io.BytesIO(content)).read(dtype="float32"))


@pytest.mark.parametrize("between", [b"", b"TAG".ljust(128) + TAG], ids=["bare", "tagged"])
@pytest.mark.parametrize("second", [(44_100, 1), (22_050, 2)], ids=["alike", "unlike"])
@pytest.mark.parametrize("first_form", [bytes, without_length])
@pytest.mark.parametrize("second_form", [bytes, without_length])
def test_joined_mp3s_are_both_read(between, second, first_form, second_form):
    wave = decoded(first_form(mp3()) + between + second_form(mp3(*second, hertz=1000)))
    assert len(wave) / 8000 == pytest.approx(6, abs=0.15)
    assert [pitch(wave[8000:16_000]), pitch(wave[-8000:])] == pytest.approx([440, 1000], abs=3)


@pytest.mark.parametrize(
    ("format", "subtype"), [("WAV", None), ("AIFF", None), ("FLAC", None), ("OGG", None), ("OGG", "OPUS")]
)
def test_joined_files_of_other_formats_are_both_read(format, subtype):
    first, second = saved(SOUND, 8000, format, subtype), saved(OTHER, 16_000, format, subtype)
    assert np.array_equal(decoded(first + second), np.r_[decoded(first), decoded(second)])


def test_the_limit_holds_for_joined_files_together():
    with pytest.raises(InputError, match=r"lasts 800\.0 seconds"):
        decoded(2 * saved(np.zeros(400), 1))


def with_sizes(content, outer, size):
    at = content.index(b"data") + 4
    return b"".join(
        [
            content[:4],
            outer.to_bytes(4, "little"),
            content[8:at],
            size.to_bytes(4, "little"),
            content[at + 4 :],
        ]
    )


@pytest.mark.parametrize("size", [0, 2000, 100_000_000, 2_000_000_000, 0x7FFF_F000])
@pytest.mark.parametrize("outer", [lambda size: 0, lambda size: size + 36], ids=["none", "to match"])
@pytest.mark.parametrize(("channels", "subtype"), [(1, "PCM_16"), (2, "FLOAT")])
def test_a_wav_whose_header_was_never_finished_is_read(size, outer, channels, subtype):
    content = saved(np.tile(SOUND[:, None], channels), subtype=subtype)
    assert np.array_equal(decoded(with_sizes(content, outer(size), size)), decoded(content))


@pytest.mark.parametrize("after", [b"LIST\x04\x00\x00\x00INFO", b"TAG".ljust(128), TAG, b"\n"])
def test_what_follows_the_sound_of_a_wav_is_no_sound(after):
    assert np.array_equal(decoded(saved(SOUND) + after), decoded(saved(SOUND)))


@pytest.mark.parametrize(
    ("format", "changes"),
    [("AU", {8: bytes(4)}), ("RF64", {20: bytes(24)}), ("AIFF", {22: bytes(4), 42: (8).to_bytes(4)})],
)
def test_other_formats_with_a_size_of_0_are_read(format, changes):
    content = bytearray(whole := saved(SOUND, format=format))
    for start, new in changes.items():
        content[start : start + len(new)] = new
    assert np.array_equal(decoded(bytes(content)), decoded(whole))


@given(st.sampled_from([1, 100, 4096, 4097, 9000, 600_000]), st.sampled_from([8000, 11_025, 44_100]))
def test_a_flac_from_a_pipe_is_read(samples, rate):
    whole = saved(np.resize(NOISE[0], samples), rate, "FLAC")
    assert np.array_equal(decoded(whole[:22] + bytes(4) + whole[26:], rate), decoded(whole, rate))


@given(st.integers(0, 900), st.integers(0, 50), st.binary(max_size=8))
def test_a_damaged_mp3_gives_a_waveform_or_a_clear_error(start, lost, junk):
    content = 2 * saved(SOUND[:2000], format="MP3")
    try:
        outcome = np.isfinite(decoded(content[:start] + junk + content[start + lost :])).all()
    except InputError as error:
        outcome = str(error).startswith("clip: ")
    assert outcome


@pytest.mark.parametrize(
    ("pitches", "own_rate", "rate"),
    [((300, 5000), 44_100, 16_000), ((10_000, 14_000), 44_100, 32_000), ((25_000, 40_000), 250_000, 96_000)],
)
def test_the_default_rate_holds_the_pitches_of_the_training_clips(tmp_path, pitches, own_rate, rate):
    rows = [(f"{hertz}-{index}.wav", f"{hertz} Hz") for hertz in pitches for index in range(6)]
    for index, (name, _) in enumerate(rows):
        (tmp_path / name).write_bytes(saved(tone(pitches[index // 6] + index, own_rate), own_rate))
    pl.DataFrame(rows, ["sound", "kind"], orient="row").write_csv(tmp_path / "rows.csv")
    dataset = job_for(Path(tmp_path, "rows.csv"), "data.target=kind").dataset
    waves = dataset.splits["train"].samples.inputs["sound"]
    assert dataset.encoding.inputs[0].rate == rate
    assert [pitch(waves[0], rate), pitch(waves[-1], rate)] == pytest.approx(pitches, abs=20)
