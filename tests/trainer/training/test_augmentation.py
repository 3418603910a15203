from types import SimpleNamespace

import numpy as np
import pytest
import torch

from layers.graph import Target
from layers.runtime.batch import Batch
from trainer.config.data import AugmentConfig
from trainer.inputs.image.encoder import ImageEncoder
from trainer.inputs.image.pixel_scale import PixelScale
from trainer.tasks.mask.encoder import MaskEncoder
from trainer.training.augmentation import BatchAugmentation

RAMPS = (torch.arange(20)[:, None] * 10 + torch.zeros(30)).to(torch.uint8).expand(200, 3, 20, 30)
"""Images that grow brighter from top to bottom."""
IGNORED = 255
TARGETS = {
    "mask": Target("mask", labels=("a", "b")),
    "label": Target("classes", labels=("a", "b")),
    "price": Target("number"),
    "reconstruction": Target("reconstruction", source="image"),
}


def augment(inputs, targets=None, weights=None, **settings):
    """Inputs with four axes are images, and the target `mask` lies over the one called `image`."""
    targets = targets or {}
    encoders = [
        ImageEncoder(name=name, channels=x.shape[1], height=x.shape[2], width=x.shape[3])
        for name, x in inputs.items()
        if x.ndim == 4
    ]
    mask = MaskEncoder.model_construct(name="mask", image="image")
    encoding = SimpleNamespace(inputs=encoders, targets=[mask] if "mask" in targets else [])
    graph = SimpleNamespace(targets={name: TARGETS[name] for name in targets})
    batch = Batch(len(next(iter(inputs.values()))), inputs, targets=targets, weights=weights)
    torch.manual_seed(0)
    changed, shares = BatchAugmentation(AugmentConfig(**settings), encoding, graph)(batch)
    return changed.inputs, shares


def augmented(images, **settings):
    return augment({"image": images}, **settings)[0]["image"]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize(
    ("settings", "rows", "columns"),
    [
        ({}, [4], [2]),
        ({"flip": True}, [4], [2, 7]),
        ({"shift": 1}, [3, 4, 5], [1, 2, 3]),
        ({"shift": 0.1}, [3, 4, 5], [1, 2, 3]),
    ],
)
def test_each_image_is_moved_on_its_own(dtype, settings, rows, columns):
    images = np.zeros((100, 2, 10, 10), dtype)
    images[:, :, 4, 2] = 9
    moved = augmented(torch.from_numpy(images), **settings).numpy()
    np.testing.assert_array_equal(moved[:, 0], moved[:, 1])
    samples, *spots = np.nonzero(moved[:, 0])
    assert samples.tolist() == list(range(100))
    assert set(zip(*spots, strict=True)) == {(row, column) for row in rows for column in columns}


def test_a_crop_enlarges_a_part_that_lies_within_the_image():
    images = augmented(RAMPS, crop=0.25)
    heights = (images[:, 0, -1, 0] - images[:, 0, 0, 0]) / 190
    assert images.shape == RAMPS.shape
    assert 0.49 < heights.min() < 0.6 < 0.95 < heights.max() <= 1
    assert (images.diff(dim=2) > 0).all()


def test_a_turn_is_rigid_in_an_oblong_image_and_stays_within_its_degrees():
    images = augmented(RAMPS, rotate=30)[:, 0]
    down, across = images[:, 10, 15] - images[:, 9, 15], images[:, 10, 15] - images[:, 10, 14]
    torch.testing.assert_close(down.hypot(across), torch.full((200,), 10.0), rtol=0, atol=1e-3)
    degrees = across.atan2(down).rad2deg()
    assert -30 <= degrees.min() < -27 < 27 < degrees.max() <= 30


def test_a_turned_mask_ignores_only_the_pixels_from_outside():
    image = torch.zeros(100, 1, 21, 21)
    ((_, mask),) = augment({"image": image}, {"mask": image[:, 0].byte()}, rotate=45)[1]["mask"]
    offsets = torch.arange(-10.0, 11)
    is_in_circle = offsets[:, None].hypot(offsets) < 10.5
    assert (mask[:, is_in_circle] == 0).all()
    assert (mask[:, 0, 0] == IGNORED).float().mean() > 0.85
    assert set(mask.unique().tolist()) == {0, IGNORED}


def test_colour_scales_brightness_contrast_and_saturation_within_its_strength():
    image = torch.tensor([[80, 120, 120], [80, 120, 100], [80, 120, 80]], dtype=torch.uint8)[:, None]
    luma = torch.tensor([0.299, 0.587, 0.114])[:, None, None]

    def measure(images):
        level = (images * luma).sum(1).mean((1, 2))
        spread = images[:, 0, 0, 1] - images[:, 0, 0, 0]
        return torch.stack([level, spread / level, (images[:, 0, 0, 2] - images[:, 2, 0, 2]) / spread])

    factors = measure(augmented(image.expand(300, 3, 1, 3), colour=0.3)) / measure(image[None].float())
    assert factors.amin(1).tolist() == pytest.approx([0.7] * 3, abs=0.02)
    assert factors.amax(1).tolist() == pytest.approx([1.3] * 3, abs=0.02)
    strong = augmented(RAMPS, colour=1)
    assert (strong.min(), strong.max()) == (0, 255)


@pytest.mark.parametrize("channels", [1, 3, 5])
def test_colour_follows_the_scale_of_float_images_and_spreads_no_blanks(channels):
    scale = PixelScale(low=1000.0, high=1010.0, dim_peak=1005.0)
    encoder = ImageEncoder(name="heat", channels=channels, height=4, width=4, eight_bit=False, scale=scale)
    images = 1000 + 10 * torch.rand(50, channels, 4, 4)
    images[:, 0, 0, 0] = images[0, 0] = torch.nan
    changed = encoder.augmentation(AugmentConfig(colour=0.2))(images)
    assert torch.equal(changed.isnan(), images.isnan())
    assert 0.5 < (changed - images).nan_to_num().abs().max() < 6


def test_erasing_paints_one_rectangle_in_the_given_share_of_images():
    images = augmented(RAMPS, erase=0.5)
    changed = (images != RAMPS)[:, 0]
    assert 0.4 < changed.any(2).any(1).float().mean() < 0.6
    assert (images[images != RAMPS] == 95).all()
    assert torch.equal(changed, changed.any(2, keepdim=True) & changed.any(1, keepdim=True))
    assert changed.float().mean((1, 2)).max() < 0.4


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64])
@pytest.mark.parametrize(
    "settings",
    [
        {"flip": True},
        {"shift": 3},
        {"crop": 0.3},
        {"rotate": 40},
        {"flip": True, "shift": 3, "crop": 0.3, "rotate": 180},
    ],
)
def test_a_mask_moves_with_every_view_of_its_scene(settings, dtype):
    rows, columns = torch.meshgrid(torch.arange(10), torch.arange(12), indexing="ij")
    image = torch.stack([rows, columns]).to(torch.uint8).expand(50, 2, 10, 12)
    mask = (rows * 12 + columns).to(dtype).expand(50, 10, 12)
    inputs, shares = augment({"before": image, "image": image}, {"mask": mask}, **settings)
    ((_, moved),) = shares["mask"]
    assert moved.dtype == dtype
    assert not torch.equal(moved, mask)
    assert torch.equal(inputs["before"], inputs["image"])
    is_known = moved != IGNORED
    assert is_known.all() == settings.keys().isdisjoint({"shift", "rotate"})
    for place, channel in ((moved // 12, 0), (moved % 12, 1)):
        assert (place - inputs["image"][:, channel].float())[is_known].abs().max() < 0.501


def test_mixup_blends_inputs_and_numbers_with_one_partner_and_shares_the_loss_of_classes():
    ids = torch.arange(200)
    image = ids.to(torch.uint8)[:, None, None, None].expand(200, 1, 4, 4)
    targets = {"label": ids, "price": 3.0 * ids, "reconstruction": image}
    inputs, shares = augment({"image": image, "numbers": 2.0 * ids[:, None]}, targets, mixup=2)
    (own_share, own), (other_share, partners) = shares["label"]
    assert 0.5 < own_share < 1
    assert own_share + other_share == 1
    assert torch.equal(own, ids)
    assert torch.equal(partners.sort().values, ids)
    blend = own_share * ids + other_share * partners
    torch.testing.assert_close(inputs["image"][:, 0, 0, 0], blend)
    torch.testing.assert_close(inputs["numbers"][:, 0], 2 * blend)
    torch.testing.assert_close(shares["price"], [(1.0, 3 * blend)])
    torch.testing.assert_close(shares["reconstruction"], [(1.0, inputs["image"])])


def test_mixup_draws_partners_by_their_weights_and_spreads_no_blanks():
    kinds = torch.arange(3000) % 3
    numbers = torch.where(kinds == 1, torch.nan, 1.0)[:, None]
    inputs, shares = augment({"numbers": numbers}, {"label": kinds}, weights=kinds.double(), mixup=2)
    drawn = shares["label"][1][1].bincount()
    assert drawn[0] == 0
    assert drawn[2] / drawn[1] == pytest.approx(2, abs=0.2)
    torch.testing.assert_close(inputs["numbers"], numbers, equal_nan=True)


def test_a_share_of_the_tokens_becomes_unknown(load, jsonl):
    (encoder,) = load(jsonl(words=[["a"] * 10] * 2, label=["x", "y"])).encoding.inputs
    torch.manual_seed(0)
    codes = encoder.augmentation(AugmentConfig(unknown=0.2))(torch.ones(2000, dtype=torch.int64))
    assert (codes == 0).float().mean() == pytest.approx(0.2, abs=0.03)


def test_a_run_with_every_change_resumes_exactly(stackfit, signal_at):
    def weights(folder):
        return torch.load(f"{folder}/last.ckpt", weights_only=True)["weights"]

    common = ("data=digit_images", "network.layers=[flatten,head]", "data.limit=96", "train.epochs=2")
    common += ("train.batch_size=16", "train.accumulate=2")
    every = "data.augment={crop:0.5,rotate:20,colour:0.3,erase:0.5,flip:true,shift:1,mixup:0.4}"
    stackfit("train", *common, "--out", "plain")
    stackfit("train", *common, every, "--out", "whole")
    signal_at(4)
    stackfit("train", *common, every, "--out", "broken", status=143)
    stackfit("resume", "broken")
    torch.testing.assert_close(weights("broken"), weights("whole"), rtol=0, atol=0)
    assert str(weights("plain")) != str(weights("whole"))
