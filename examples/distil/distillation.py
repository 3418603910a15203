"""A loss that teaches a network to imitate a trained run."""

import torch
import torch.nn.functional as F

import stackfit


class Distillation:
    """The sum of three losses for each sample.

    They are the cross-entropy with its label, the divergence from the teacher's softened probabilities (Hinton and
    others, 2015), and the difference in how similar the two networks find it to the rest of its batch (Tung and Mori,
    2019). The last lets layers of different widths be compared.
    """

    def __init__(self, teacher, teacher_features, temperature=4.0, imitation=0.7, similarity=1.0):
        self.teacher = stackfit.load(teacher)
        self.teacher_features = teacher_features
        self.temperature = temperature
        self.imitation = imitation
        self.similarity = similarity

    def __call__(self, logits, target, image, hidden):
        """`image` is the field as the student saw it, after augmentation, and `hidden` the student's layer."""
        records = [{"image": each} for each in image.cpu()]
        their_logits, their_features = (
            torch.from_numpy(self.teacher.embed(records, layer)).to(logits)
            for layer in ("head", self.teacher_features)
        )
        ours, theirs = (F.log_softmax(each / self.temperature, 1) for each in (logits, their_logits))
        soft = F.kl_div(ours, theirs, reduction="none", log_target=True).sum(1) * self.temperature**2
        hard = F.cross_entropy(logits, target, reduction="none")
        unlike = (measure_similarities(hidden) - measure_similarities(their_features)).square().mean(1)
        return self.imitation * soft + (1 - self.imitation) * hard + self.similarity * unlike


def measure_similarities(features):
    """Give `(samples, samples)`: the cosine of each pair's features."""
    directions = F.normalize(features.flatten(1))
    return directions @ directions.T
