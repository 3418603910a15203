import math
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from layers.base import Layer
from layers.errors import InputError
from layers.export.builder import OnnxBuilder
from layers.graph import Node
from layers.kinds.boundary.spec import Input
from layers.shapes import Shape

if TYPE_CHECKING:
    from layers.wiring import Site

WINDOW_SECONDS = 0.032
LEAST_DEFAULT_WINDOW = 128
MAX_WINDOW = 8192
HTK_CORNER = 700
"""The frequency in hertz below which HTK's mel scale is about linear, and above which it is logarithmic."""
SLANEY_CORNER = 1000
SLANEY_STEP = 15 * math.log(6.4) / 27
"""The rise in `log(hertz)` per unit of Slaney's mel scale above `SLANEY_CORNER`. One unit is the scale's rise from 0 Hz
to that corner.
"""


class MelSpectrogram(Layer, kind="mel_spectrogram"):
    """Turn a waveform `(samples,)` into a mel spectrogram `(1, bands, frames)` of `log(mel power + floor)`.

    Frame `t` is centred on sample `t * hop`, with zeros beyond the ends. Its power spectrum under a periodic
    Hann window is summed by triangular filters that are evenly spaced on the mel scale.

    A sound that keeps its own length, `(time, 1)`, gives a sequence of frames, `(time, bands)`.
    """

    examples = [
        ({"rate": 100, "bands": 3, "window": 4, "hop": 3}, (None, 1)),
        ({"rate": 100, "bands": 2, "window": 5, "hop": 2}, (None, 1)),
        ({"rate": 8000, "bands": 5, "window": 16, "hop": 6}, (40,)),
        ({"rate": 8000, "bands": 3, "window": 15, "scale": "slaney", "low": 300, "high": 3000}, (28,)),
        ({"rate": 100, "bands": 2, "window": 8, "log": False}, (3,)),
    ]

    rate: PositiveInt | None = None
    """The sample rate in hertz. By default that of the audio input."""
    bands: Annotated[int, Field(ge=1, le=512)] = 64
    """The number of mel filters."""
    window: Annotated[int, Field(ge=2, le=MAX_WINDOW)] | None = None
    """Samples in a frame. By default the power of two that is nearest to 32 ms, from 128 to 8192."""
    hop: PositiveInt | None = None
    """Samples from one frame to the next. By default half the window."""
    low: NonNegativeFloat = 0.0
    """Where the lowest filter starts, in hertz."""
    high: PositiveFloat | None = None
    """Where the highest filter ends, in hertz. By default half the rate."""
    scale: Literal["htk", "slaney"] = "htk"
    """The variant of the mel scale. `htk` has filters of height 1, as torchaudio does by default. `slaney` has filters
    of area 1, as librosa does.
    """
    log: bool = True
    """Take the logarithm of the mel power. If false, the output is the mel power itself."""
    floor: PositiveFloat = 1e-5
    """Added before the logarithm, so that silence stays finite."""

    @property
    def sample_rate(self) -> int:
        if self.rate is None:
            fix = "read an audio input, or give `rate`"
            raise InputError("the sample rate of its input is not known", fix=fix)
        return self.rate

    @property
    def window_samples(self) -> int:
        nearest = 1 << max(round(math.log2(self.sample_rate * WINDOW_SECONDS)), 0)
        return self.window or min(max(nearest, LEAST_DEFAULT_WINDOW), MAX_WINDOW)

    @property
    def hop_samples(self) -> int:
        return self.hop or self.window_samples // 2

    @property
    def highest(self) -> float:
        return self.high or self.sample_rate / 2

    def place(self, site: "Site", *sources: Node) -> Node:
        (source,) = sources
        rate = source.layer.rate if isinstance(source.layer, Input) else None
        if rate and self.rate not in (None, rate):
            fix = "remove this, or set `data.audio.rate`"
            raise InputError(f"its input has {rate:,} samples in a second", fix=fix, key=("rate",))
        return site.add(self.clone(rate=rate or self.rate), source)

    def output_shape(self, x: Shape) -> Shape:
        if x != (None, 1) and (len(x) != 1 or x[0] is None):
            raise InputError("needs a waveform, (samples,)", fix="read an audio input with `from`")
        if self.highest > self.sample_rate / 2:
            fix = f"use at most {self.sample_rate / 2:g}, which is half the rate"
            raise InputError(f"the waveform cannot hold {self.highest:g} Hz", fix=fix, key=("high",))
        if self.low >= self.highest:
            raise InputError("the filters have no range", fix=f"use less than {self.highest:g}", key=("low",))
        shift, hop = self.length_rule()
        return (None, self.bands) if x[0] is None else (1, self.bands, (x[0] + shift) // hop + 1)

    def spans_time(self, x: Shape) -> bool:
        return True

    def length_rule(self) -> tuple[int, int]:
        return -(self.window_samples % 2), self.hop_samples

    def hann(self) -> list[float]:
        size = self.window_samples
        return [math.sin(math.pi * index / size) ** 2 for index in range(size)]

    def filters(self) -> list[list[float]]:
        """The mel filter bank, as `(bands, window // 2 + 1)`: the weight of each frequency's power in each band."""
        first, last = self._mel(self.low), self._mel(self.highest)
        edges = [self._hertz(first + (last - first) * i / (self.bands + 1)) for i in range(self.bands + 2)]
        size = self.window_samples
        frequencies = [index * self.sample_rate / size for index in range(size // 2 + 1)]

        def triangle(start: float, peak: float, end: float) -> list[float]:
            height = 2 / (end - start) if self.scale == "slaney" else 1
            shares = (min((f - start) / (peak - start), (end - f) / (end - peak)) for f in frequencies)
            return [height * max(share, 0.0) for share in shares]

        return [triangle(*edges[band : band + 3]) for band in range(self.bands)]

    def _mel(self, hertz: float) -> float:
        """Convert hertz to mels, up to a constant factor, which does not matter for spacing the filters evenly."""
        if self.scale == "htk":
            return math.log1p(hertz / HTK_CORNER)
        ratio = hertz / SLANEY_CORNER
        return ratio if ratio < 1 else 1 + math.log(ratio) / SLANEY_STEP

    def _hertz(self, mel: float) -> float:
        if self.scale == "htk":
            return HTK_CORNER * math.expm1(mel)
        return SLANEY_CORNER * (mel if mel < 1 else math.exp((mel - 1) * SLANEY_STEP))

    def to_onnx(self, graph: OnnxBuilder, x: str) -> str:
        """Export the spectrogram, with the Fourier transform as a convolution, which every runtime supports.

        The convolution's kernels are large, so the graph computes them and does not store them.
        """
        size = self.window_samples
        products = graph.node("Mul", [[[index]] for index in range(size // 2 + 1)], list(range(size)))
        phases = graph.node("Mod", products, size)  # (frequencies, 1, window), in steps of a turn / window
        if graph.lengths is None:
            waves = graph.node("Unsqueeze", x, [1])
        else:
            waves = graph.node("Transpose", graph.fill_gaps(x), perm=[0, 2, 1])
        squares = []
        for function in (math.cos, math.sin):
            table = [function(math.tau * index / size) for index in range(size)]
            kernels = graph.node("Mul", graph.node("Gather", table, phases), self.hann())
            part = graph.node("Conv", waves, kernels, strides=[self.hop_samples], pads=[size // 2] * 2)
            squares.append(graph.node("Mul", part, part))
        y = graph.node("MatMul", self.filters(), graph.node("Add", *squares))
        if self.log:
            y = graph.node("Log", graph.node("Add", y, self.floor))
        return (
            graph.node("Transpose", y, perm=[0, 2, 1]) if graph.lengths else graph.node("Unsqueeze", y, [1])
        )
