import torch

from trainer.config.data import AugmentConfig
from trainer.inputs.image.augmentation import augmented

RAMPS = (torch.arange(20)[:, None] * 10 + torch.zeros(30)).to(torch.uint8).expand(200, 3, 20, 30)
"""Images that grow brighter from top to bottom."""


def test_a_crop_enlarges_a_part_that_lies_within_the_image():
    torch.manual_seed(0)
    images = augmented(RAMPS, AugmentConfig(crop=0.25))
    heights = (images[:, 0, -1, 0] - images[:, 0, 0, 0]) / 190
    assert images.shape == RAMPS.shape
    assert 0.49 < heights.min() < 0.6 < 0.95 < heights.max() <= 1
    assert (images.diff(dim=2) > 0).all()


def test_erasing_paints_one_rectangle_in_the_given_share_of_images():
    torch.manual_seed(0)
    images = augmented(RAMPS, AugmentConfig(erase=0.5))
    changed = (images != RAMPS)[:, 0]
    assert 0.4 < changed.any(2).any(1).float().mean() < 0.6
    assert (images[images != RAMPS] == 95).all()
    assert torch.equal(changed, changed.any(2, keepdim=True) & changed.any(1, keepdim=True))
    assert changed.float().mean((1, 2)).max() < 0.4


def test_both_change_what_a_run_learns(stackfit):
    common = ("data=digit_images", "network.layers=[flatten,head]", "debug=quick")
    weights = set()
    for index, augment in enumerate(["{}", "{crop:0.5}", "{erase:1,flip:true}"]):
        stackfit("train", *common, f"data.augment={augment}", "--out", index)
        weights.add(str(torch.load(f"{index}/best.ckpt", weights_only=True)["weights"]))
    assert len(weights) == 3
