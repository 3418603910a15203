"""Audio as people save it, from the files to a trained and exported model."""

import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import stackfit as front_door
from layers.errors import InputError
from trainer.cli.main import main
from trainer.config.composition import compose
from trainer.config.data import AugmentConfig
from trainer.inputs.audio import clips
from trainer.inputs.audio.augmentation import augment_waves
from trainer.inputs.audio.clips import AudioFile, pad_or_cut
from trainer.inputs.audio.settings import AudioAugmentations
from trainer.job.preparation import prepare

soundfile = pytest.importorskip("soundfile")

PITCHES = {"high": 1500, "low": 300}


def tone(hertz, rate=8000, seconds=0.2):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(rate * seconds)) / rate)


def saved(wave, rate=8000, format="WAV", subtype=None):
    soundfile.write(file := io.BytesIO(), wave, rate, subtype, format=format)
    return file.getvalue()


def write_tones(root, count):
    for label, hertz in PITCHES.items():
        (root / label).mkdir(parents=True)
        for index in range(count):
            suffix = ("wav", "FLAC", "ogg", "mp3")[index % 4]
            (root / label / f"{index}.{suffix}").write_bytes(saved(tone(hertz + 7 * index), format=suffix))
    return root


def job_for(source, *overrides):
    return prepare(compose(None, [f"data.train={source}", *overrides]))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Trained on a folder of splits, in which one test clip has the wrong label."""
    root = tmp_path_factory.mktemp("audio")
    write_tones(root / "clips/train", 16)
    (write_tones(root / "clips/test", 2) / "low/misfiled.wav").write_bytes(saved(tone(1520)))
    settings = ["train.epochs=15", "train.batch_size=8", "train.accelerator=cpu"]
    assert main(["train", f"data.train={root / 'clips'}", *settings, "--out", str(root / "run")]) == 0
    return root / "run"


def test_a_folder_of_clips_is_learnt_and_its_mistake_is_shown(run):
    assert json.loads((run / "metrics.json").read_text())["test"]["label"]["accuracy"] == pytest.approx(4 / 5)
    gallery = re.findall(
        r'<li><img src="data:image/png.*?</li>', (run / "report.html").read_text(), re.DOTALL
    )
    assert ["misfiled.wav" in picture for picture in gallery] == [True]


def test_a_path_its_bytes_and_its_waveform_predict_alike(run):
    model, path = front_door.load(run), run.parent / "clips/test/high/0.wav"
    cells = [str(path), path.read_bytes(), soundfile.read(path)[0], soundfile.read(path, dtype="int16")[0]]
    first, *others = (model.predict([{"audio": cell}])[0] for cell in cells)
    assert first["label"] == "high"
    assert others == [first] * 3
    assert model.predict(path)["label"].to_list() == ["high"]
    with pytest.raises(InputError, match="frame:2: the audio file cannot be read"):
        model.predict([{"audio": cells[1]}, {"audio": b"\xff\xfe no sound"}])


@pytest.mark.parametrize("name", ["model.onnx", "model.pt2"])
def test_an_export_is_held_to_the_same_predictions(run, stackfit, name):
    assert stackfit("export", run, "--out", name).says("8,000 Hz")


@pytest.mark.parametrize(
    ("rate", "channels", "format", "subtype"),
    [
        (8000, 1, "WAV", "PCM_U8"),
        (44_100, 2, "WAV", "PCM_24"),
        (48_000, 6, "WAV", "FLOAT"),
        (22_050, 2, "FLAC", "PCM_16"),
        (44_100, 2, "OGG", "VORBIS"),
        (44_100, 1, "MP3", None),
    ],
)
def test_every_rate_depth_and_format_gives_the_same_waveform(rate, channels, format, subtype):
    content = saved(np.tile(tone(440, rate)[:, None], channels), rate, format, subtype)
    wave = AudioFile(content, "clip").decode(16_000)
    assert (wave.dtype, wave.shape) == (np.float32, (3200,))
    np.testing.assert_allclose(wave[400:-400], tone(440, 16_000)[400:-400], atol=0.03)


def test_what_the_new_rate_cannot_hold_is_filtered_out():
    wave = AudioFile(saved(tone(15_000, 48_000), 48_000), "clip").decode(16_000)
    assert np.abs(wave[400:-400]).max() < 1e-3


def test_a_long_clip_keeps_its_sound_and_a_short_one_is_padded(tmp_path, stackfit):
    root = write_tones(tmp_path / "clips", 12)
    (root / "high/0.wav").write_bytes(saved(np.concatenate([np.zeros(20_000), tone(1500), np.zeros(900)])))
    (root / "high/00.wav").write_bytes(saved(tone(1500, seconds=0.1)))
    long, short = job_for(root).dataset.splits["train"].samples.inputs["audio"][:2]
    assert np.square(long).sum() == pytest.approx(np.square(tone(1500)).sum(), rel=0.01)
    np.testing.assert_allclose(short[:1600], np.pad(tone(1500, seconds=0.1), (0, 800)), atol=1e-4)
    checked = stackfit("check", f"data.train={root}", "data.audio={rate:4000,seconds:0.5}")
    assert checked.says("audio of 0.5 s at 4,000 Hz")
    assert checked.says("1 sample of `audio` cut to the loudest 0.5 s")


@given(st.lists(st.floats(-1, 1, width=32), max_size=30), st.integers(1, 12))
def test_no_stretch_is_much_louder_than_the_one_that_is_kept(values, samples):
    wave = np.array(values)
    kept = pad_or_cut(wave, samples)
    loudest = max(np.square(wave[start : start + samples]).sum() for start in range(len(wave) + 1))
    assert len(kept) == samples
    assert np.square(kept).sum() >= 0.99 * loudest - 1e-9


def test_a_column_of_paths_joins_other_columns_in_the_run_file_from_init(tmp_path, stackfit):
    paths = sorted(path.relative_to(tmp_path) for path in write_tones(tmp_path / "clips", 8).glob("*/*"))
    table = {"sound": list(map(str, paths)), "x": np.arange(16) % 5, "y": [p.parent.name for p in paths]}
    pl.DataFrame(table).write_csv("rows.csv")
    Path("run.yaml").write_text(text := stackfit("init", "rows.csv", "--target", "y").out)
    assert "sound: audio" in text
    assert {"sound", "numbers"} <= {
        node.name for node in prepare(compose(Path("run.yaml"), ())).graph.pruned()
    }


def test_a_copy_of_a_training_clip_among_the_test_clips_is_noticed(tmp_path, stackfit):
    shutil.copytree(write_tones(tmp_path / "train", 6), tmp_path / "test")
    assert stackfit("check", "data.train=train", "data.test=test").says(r"12 .*test rows")


def test_cover_art_does_not_make_it_a_folder_of_images(tmp_path, stackfit):
    (write_tones(tmp_path / "clips", 6) / "low/cover.jpg").touch()
    assert stackfit("check", "data.train=clips").says("skipped 1 of the files as not audio files")


def test_all_broken_files_are_named_at_once(tmp_path, stackfit):
    root = write_tones(tmp_path / "clips", 6)
    broken = {
        "text.mp3": (b"<html>not found</html>", "it is damaged"),
        "cut.wav": (saved(tone(300))[:500], "ends after 456 of its 3,200 bytes"),
        "empty.wav": (saved(np.zeros(0)), "is empty"),
        "long.flac": (saved(np.zeros(60_100), 100, "FLAC"), "601.0 seconds, and the limit is 600"),
        "nan.wav": (saved(np.array([0, np.nan]), subtype="FLOAT"), "NaN"),
    }
    for name, (content, _) in broken.items():
        (root / "low" / name).write_bytes(content)
    refusal = stackfit("check", "data.train=clips", status=2)
    assert [name for name, (_, reason) in broken.items() if not refusal.says(f"{name}: .*{reason}")] == []


def test_floats_on_the_scale_of_integers_are_refused():
    with pytest.raises(InputError, match="as large as 16,384"):
        AudioFile(saved(tone(1000) * 2**15, subtype="FLOAT"), "clip").decode(8000)


def test_a_wav_file_from_a_pipe_is_read_though_its_header_has_no_size():
    content = saved(tone(300))
    piped = content[:4] + b"\xff" * 4 + content[8:40] + b"\xff" * 4 + content[44:]
    assert np.array_equal(AudioFile(piped, "piped").decode(8000), AudioFile(content, "whole").decode(8000))


@given(st.sampled_from(["WAV", "FLAC", "OGG"]), st.integers(0, 120), st.binary(min_size=1, max_size=4))
def test_a_damaged_header_gives_a_waveform_or_a_clear_error(format, start, junk):
    content = bytearray(saved(tone(300, seconds=0.02), format=format))
    content[start : start + len(junk)] = junk
    try:
        outcome = np.isfinite(AudioFile(bytes(content), "clip").decode(8000)).all()
    except InputError as error:
        outcome = str(error).startswith("clip: ")
    assert outcome


def test_a_missing_extra_gets_one_error_that_names_it(tmp_path, stackfit, monkeypatch):
    write_tones(tmp_path / "clips", 6)
    monkeypatch.setattr(clips, "find_spec", lambda name: None)
    assert stackfit("check", "data.train=clips", status=2).err.count("stackfit[audio]") == 1


def augmented_noise(**settings):
    torch.manual_seed(0)
    waves = torch.randn(1000).expand(32, -1)
    config = AugmentConfig(**settings)
    return waves, augment_waves(waves, config.shift, AudioAugmentations.of(config), 8000)


@pytest.mark.parametrize("shift", [0.1, 100])
def test_a_shift_rolls_each_clip_by_its_own_amount(shift):
    waves, changed = augmented_noise(shift=shift)
    shifts = (changed.argmax(1) - waves.argmax(1) + 500) % 1000 - 500
    assert -100 <= shifts.min() < -50 < 50 < shifts.max() <= 100
    assert all(torch.equal(new, waves[0].roll(int(n))) for new, n in zip(changed, shifts, strict=True))


def test_a_time_mask_silences_one_stretch():
    waves, changed = augmented_noise(time_mask=0.2)
    is_silent = changed == 0
    assert 100 < is_silent.sum(1).max() <= 200
    assert is_silent.diff().sum(1).max() == 2
    assert torch.equal(changed[~is_silent], waves[~is_silent])


def test_a_frequency_mask_takes_out_one_band():
    gains = torch.div(*(torch.fft.rfft(each).abs() for each in reversed(augmented_noise(frequency_mask=0.2))))
    is_gone = gains < 0.5
    torch.testing.assert_close(gains, (~is_gone).float(), atol=1e-3, rtol=0)
    assert is_gone.diff().sum(1).max() == 2
    assert 0.02 < is_gone.float().mean() < 0.2
