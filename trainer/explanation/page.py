"""The page of explanations: a chart for each row, with shaded words and heat maps."""

import base64
import io
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import PIL.Image

from trainer.data.rows import Array, Samples, Split, values_of
from trainer.dataset.row_sampler import RowSampler
from trainer.explanation.explainer import Explainer, Explanation
from trainer.explanation.parts import explain_patches, explain_words
from trainer.figures.blocks import Bar, Bars, Block, Gallery, Page, Picture, Section, Shaded
from trainer.figures.formatting import format_number, shorten
from trainer.inputs.abilities import HasPatches, HasWords, HoldsCells

BARS = 10
CELL_LENGTH = 40
PICTURE_SIDE = 256
RAISES, LOWERS = (226, 88, 54), (37, 99, 201)
STRONGEST_TINT = 0.75


def build_explanation_page(explainer: Explainer, sections: Sequence[Section], notes: Sequence[str]) -> Page:
    summary = (
        "Each row starts from a base, and each of its inputs raises the prediction (orange) or lowers it (blue). "
        "These are Shapley values: they show what the model responds to, which need not be the cause."
    )
    return Page(f"Explaining {explainer.evaluator.name}", summary, notes, sections)


def draw_rows(explainer: Explainer, explanation: Explanation, first: int) -> Iterator[Section]:
    """Draw a section for each explained sample. `first` is the number of the first one in its source."""
    sampler, ids = RowSampler(Split.whole(explanation.samples)), explanation.rows.ids
    for index, aspect in enumerate(explanation.aspects.tolist()):
        sample, number = sampler.take(np.array([index])), first + index
        blocks: list[Block] = [_draw_columns(explainer, explanation, index, sample)]
        for encoder in explainer.model.encoding.inputs:
            encoded = values_of(sample.inputs[encoder.name])
            if isinstance(encoder, HasWords):
                words = encoder.spell_steps(explanation.rows.slice(index, index + 1), encoded)
                blocks.append(
                    _shade_words(encoder.name, words, explain_words(explainer, encoder, sample, aspect))
                )
            elif isinstance(encoder, HasPatches) and (png := encoder.preview_picture(encoded[0])):
                whys = explain_patches(explainer, encoder, sample, aspect)
                blocks.append(_draw_heat_map(encoder.name, png, whys, number))
        name = f"Row {number:,}" if ids is None else f"{shorten(str(ids[index]), 60)} (row {number:,})"
        answer = (
            f"{explainer.evaluator.describe_aspect(aspect)} {format_number(explanation.predictions[index])}"
        )
        yield Section(f"{name}: {answer}", blocks)


def _draw_columns(explainer: Explainer, explanation: Explanation, index: int, sample: Samples) -> Bars:
    """Draw a waterfall from the base to the prediction, with the largest parts first."""
    whys, base = explanation.whys[index], explanation.bases[index]
    order = np.argsort(-np.abs(whys), kind="stable")
    shown = [explainer.columns[at] for at in order[:BARS]]
    cells: dict[str, str] = {}
    for encoder in explainer.model.encoding.inputs:
        if isinstance(encoder, HoldsCells):
            cells |= encoder.preview_cells(values_of(sample.inputs[encoder.name])[0], shown)
            cells |= {
                name: str(cell)
                for name in shown
                if name in encoder.places() and isinstance(cell := explanation.rows.column(name)[index], str)
            }
    names = [f"{name} = {shorten(cells[name], CELL_LENGTH)}" if name in cells else name for name in shown]
    parts = whys[order[:BARS]].tolist()
    if len(order) > BARS:
        names.append(f"{len(order) - BARS:,} more")
        parts.append(float(whys[order[BARS:]].sum()))
    levels = np.cumsum([base, *parts])
    places = (levels - levels.min()) / (np.ptp(levels) or 1)
    bars = [
        Bar(name, _format_change(part), min(ends), max(ends), tone="raises" if part > 0 else "lowers")
        for name, part, ends in zip(names, parts, pairwise(places), strict=True)
    ]
    return Bars("Columns", f"From the base, {format_number(base)}, to {format_number(levels[-1])}.", bars)


def _format_change(value: float) -> str:
    return f"{value:+,.0f}" if abs(value) >= 1000 else f"{value:+z.4f}"


def _shade_words(name: str, words: Sequence[str], whys: Array) -> Shaded:
    scale = np.abs(whys).max(initial=0) or 1
    shaded = [
        (word, why / scale, _format_change(why)) for word, why in zip(words, whys.tolist(), strict=True)
    ]
    if not whys.any():
        return Shaded(name, "No word changes the prediction.", shaded)
    word, _, change = shaded[int(np.abs(whys).argmax())]
    return Shaded(name, f"The strongest word is “{word}”, which adds {change}.", shaded)


def _draw_heat_map(name: str, png: bytes, whys: Array, number: int) -> Gallery:
    """Show a picture beside a grey copy whose patches are tinted by what they add."""
    picture = PIL.Image.open(io.BytesIO(png)).convert("RGB")
    size = tuple(max(side * PICTURE_SIDE // max(picture.size), 1) for side in picture.size)
    picture = picture.resize((size[0], size[1]), PIL.Image.Resampling.NEAREST)
    strengths = 255 * STRONGEST_TINT * np.abs(whys) / (np.abs(whys).max() or 1)
    tints = np.dstack([np.where(whys[..., None] > 0, RAISES, LOWERS), strengths]).astype(np.uint8)
    overlay = PIL.Image.fromarray(tints).resize(picture.size, PIL.Image.Resampling.NEAREST)
    PIL.Image.alpha_composite(picture.convert("L").convert("RGBA"), overlay).save(file := io.BytesIO(), "png")
    pictures = [
        Picture(base64.b64encode(content).decode(), title, "", number)
        for title, content in {"as the network saw it": png, "what each patch adds": file.getvalue()}.items()
    ]
    return Gallery(
        name, f"The strongest patch adds {_format_change(whys.flat[np.abs(whys).argmax()])}.", pictures
    )
