import gzip
import io
import struct
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from layers.errors import InputError
from trainer.data import allocation
from trainer.readers.arrays.formats import IDX_TYPES, read_array

LABELS = np.arange(12) % 2
BYTES = np.random.default_rng(0).integers(0, 256, (12, 3, 6, 5), dtype=np.uint8)


def as_idx(array, code=0x08):
    header = struct.pack(f">2xBB{array.ndim}I", code, array.ndim, *array.shape)
    return header + array.astype(IDX_TYPES[code]).tobytes()


def as_npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arrays")

    def from_bytes(name, content):
        (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return np.array(read_array(folder / name))

    return from_bytes


@given(arrays(np.int8, array_shapes(max_dims=4), elements=st.integers(0, 127)), st.sampled_from([*IDX_TYPES]))
def test_idx_files_give_back_their_arrays(read, array, code):
    np.testing.assert_array_equal(read("x.idx", as_idx(array, code)), array)


@given(
    arrays(st.sampled_from(["u1", ">i4", "<f8", "?", "U3"]), array_shapes(min_side=0)), st.sampled_from("CF")
)
def test_packed_npy_files_give_back_their_arrays(read, array, order):
    np.testing.assert_array_equal(read("x.npy.gz", as_npy(np.asarray(array, order=order))), array)


@pytest.mark.parametrize("name", ["x.idx", "x.npy", "x.npy.gz"])
@given(data=st.data())
def test_a_file_that_is_cut_short_is_refused(read, name, data):
    whole = (as_npy if "npy" in name else as_idx)(BYTES[0])
    with pytest.raises(InputError, match="cannot be read as arrays"):
        read(name, whole[: data.draw(st.integers(0, len(whole) - 1))])


@pytest.mark.parametrize("name", ["x.idx", "x.npy", "x.npy.gz"])
@given(position=st.integers(0, 70), byte=st.sampled_from(b"\0\1\xff 9()'{,-"))
def test_a_damaged_header_is_refused_or_stays_within_the_file(read, name, position, byte):
    content = bytearray((as_npy if "npy" in name else as_idx)(BYTES[0]))
    content[position] = byte
    with suppress(InputError):
        assert read(name, bytes(content)).nbytes <= len(content)


@pytest.mark.parametrize(
    ("name", "array", "treatment"),
    [
        ("x", BYTES, "image of 3 x 6 x 5"),
        ("x", BYTES.transpose(0, 2, 3, 1), "image of 3 x 6 x 5"),
        ("x", BYTES / 255, "image of 3 x 6 x 5"),
        ("x", BYTES[:, 0], "image of 1 x 6 x 5"),
        ("images", BYTES[:, 0] / 255, "image of 1 x 6 x 5"),
        ("x", BYTES[:, 0] / 255, "window of 6 x 5"),
        ("x", BYTES[:, 0, 0], "vector of 5"),
        ("x", BYTES[:, 0, 0, :1] / 7, "number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_array_is_taken_for_what_its_shape_says(load, npz, name, array, treatment):
    assert load(npz(**{name: array}, label=LABELS)).encoding.treatments()[name] == treatment


@pytest.mark.parametrize("threshold", [10, 1 << 20], ids=["mapped", "in memory"])
def test_every_format_gives_the_same_samples(load, npz, put, monkeypatch, threshold):
    monkeypatch.setattr(allocation, "IN_MEMORY_BYTES", threshold)
    last = BYTES.transpose(0, 2, 3, 1)
    sources = [
        npz(image=last, label=LABELS),
        {"image": put("x.npy", as_npy(BYTES)), "label": put("y.npy", as_npy(LABELS[:, None]))},
        {"image": put("x-ubyte.gz", gzip.compress(as_idx(last))), "label": put("y-ubyte", as_idx(LABELS))},
    ]
    for source in sources:
        samples = load(source).splits["train"].samples
        np.testing.assert_array_equal(samples.inputs["image"], BYTES)
        np.testing.assert_array_equal(samples.targets["label"], LABELS)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"x": BYTES[:5]}, "the numbers of samples are `x` 5, `label` 12"),
        ({"x": BYTES[:0], "label": LABELS[:0]}, r"shape (0, 3, 6, 5)"),
        ({"x": BYTES[:, None]}, "at most 3 axes"),
        ({"x": BYTES * 1j}, "`x` holds complex128"),
        ({"x": BYTES.astype(object)}, "Python objects"),
        ({"x": BYTES + np.inf}, "`x` holds a value that is infinite"),
        ({"x": BYTES[:, 0, 0] * 1e300}, "too large for float32"),
        ({"x": BYTES, "label": BYTES}, "the target `label` has more than one axis"),
        ({"features": BYTES[:, 0, 0], "age": LABELS / 3}, "a field is called `features`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_arrays_are_refused(refusal, npz, fields, expected):
    assert expected in refusal(npz(**fields | {"label": fields.get("label", LABELS)}))


def test_any_number_of_channels_is_resized_but_only_pictures_are_converted(load, refusal, npz):
    bands = npz("bands.npz", image=np.ones((12, 7, 6, 6), np.uint8), label=LABELS)
    assert load(bands, image={"size": 3}).splits["train"].samples.inputs["image"].shape == (12, 7, 3, 3)
    assert "only grey, RGB and RGBA are converted" in refusal(bands, image={"channels": 3})
    path = npz(image=np.full((12, 6, 6, 4), 255, np.uint8), label=LABELS)
    assert load(path, image={"size": 3, "channels": 3}).encoding.inputs[0].shape == (3, 3, 3)


def test_an_archive_may_hold_other_things_if_they_are_ignored(load, npz):
    path = npz(x=BYTES, label=LABELS, version=3, classes=["cat", "dog"])
    dataset = load(path, ignore=["version", "classes"], test=path)
    assert (dataset.encoding.input_fields, len(dataset.splits["test"])) == (["x"], 12)


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({"x": BYTES[:, 0, 0, :4] / 2}, "give samples of shape (5,)"),
        ({"age": BYTES[:, 0, 0]}, "`age` has several values per sample"),
    ],
)
def test_later_arrays_must_be_shaped_as_in_training(refusal, npz, changed, expected):
    fields = {"x": BYTES[:, 0, 0] / 2, "age": np.arange(12) / 7, "label": LABELS}
    assert expected in refusal(npz(**fields), test=npz("test.npz", **fields | changed))


def test_missing_values_are_counted_and_one_array_can_be_predicted(learn, load, npz, put):
    windows = np.where(BYTES[:, 0] < 20, np.nan, BYTES[:, 0])
    path = npz(x=windows, label=LABELS)
    assert f"{np.isnan(windows).sum()} missing values" in load(path).notes[0]
    predicted = learn(path).predict(put("x.npy", as_npy(windows)))
    assert predicted["label_p_1"].is_finite().sum() == 12
