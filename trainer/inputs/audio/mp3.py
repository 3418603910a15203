"""Finding the true length of an MP3 file by counting its frames.

libsndfile reads as many frames as a Xing header states. Without one, it estimates them from the first frame's bit rate.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

FRAME_START = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb][\x10-\xef].", re.DOTALL)
"""Matches the header of a frame of MPEG layer III."""
ID3_START = re.compile(rb"ID3[\x02-\x04]\x00.([\x00-\x7f]{4})", re.DOTALL)
FRAME_OR_TAG = re.compile(FRAME_START.pattern + b"|" + ID3_START.pattern, re.DOTALL)
MPEG_1_KILOBITS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
MPEG_2_KILOBITS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
RATES = {3: (44_100, 48_000, 32_000), 2: (22_050, 24_000, 16_000), 0: (11_025, 12_000, 8000)}
"""The sampling rates that a frame can have, by its header's version bits: MPEG 1, 2 and 2.5."""
MOST_CANDIDATES = 100_000
"""A file with more places that look like a frame or a tag is refused. The longest clip has 25,000 frames."""
LEAST_FRAMES = 3
"""A recording has at least this many frames in a row. Fewer may be chance, as in the bytes of a cover picture."""


class _Frame(NamedTuple):
    start: int
    end: int
    rate: int
    is_mono: bool
    side_bytes: int
    """The number of bytes between the frame's header and its sound, or its Xing header."""


@dataclass
class _Stream:
    stated: int | None
    """The number of frames after the first, if the first is a Xing header that counts them."""
    frames: list[_Frame] = field(default_factory=list)

    def can_take(self, frame: _Frame) -> bool:
        first = self.frames[0]
        has_room = self.stated is None or len(self.frames) <= self.stated
        return has_room and (frame.rate, frame.is_mono) == (first.rate, first.is_mono)


def split_mp3(content: bytes) -> list[bytes]:
    """Split an MP3 file into one file for each recording in it, with a header that states the recording's length."""
    streams: list[_Stream] = []
    for frame in _find_frames(content):
        stated = _read_stated_frames(content, frame)
        if stated or not streams or not streams[-1].can_take(frame):
            streams.append(_Stream(stated))
        streams[-1].frames.append(frame)
    streams = [each for each in streams if each.stated or len(each.frames) >= LEAST_FRAMES]
    if not streams or (len(streams) == 1 and streams[0].stated):
        return [content]
    return [
        (b"" if each.stated else _build_xing_frame(content, each.frames))
        + b"".join(content[frame.start : frame.end] for frame in each.frames)
        for each in streams
    ]


def _find_frames(content: bytes) -> Iterator[_Frame]:
    """Yield the frames of an MP3 file, skipping tags.

    A header counts only if it directly follows or precedes a frame.
    """
    position, last_end = 0, -1
    for _ in range(MOST_CANDIDATES):
        if not (found := FRAME_OR_TAG.search(content, position)):
            return
        position = found.start() + 1
        if found[1] is not None:  # the size of a tag has 7 bits in each byte
            position = found.end() + sum(byte << 7 * place for place, byte in enumerate(found[1][::-1]))
        elif (frame := _parse_frame(content, found.start())) and (
            frame.start == last_end or _parse_frame(content, frame.end)
        ):
            position = last_end = frame.end
            yield frame
    raise ValueError(f"it has over {MOST_CANDIDATES:,} frames, which is too long for a clip")


def _parse_frame(content: bytes, start: int) -> _Frame | None:
    if not (header := FRAME_START.match(content, start)) or (rate_index := header[0][2] >> 2 & 3) == 3:
        return None
    _, second, third, fourth = header[0]
    version, is_mono = second >> 3 & 3, fourth >> 6 == 3
    rate = RATES[version][rate_index]
    if version == 3:
        size, side_bytes = 144_000 * MPEG_1_KILOBITS[third >> 4] // rate, 17 if is_mono else 32
    else:
        size, side_bytes = 72_000 * MPEG_2_KILOBITS[third >> 4] // rate, 9 if is_mono else 17
    return _Frame(start, start + size + (third >> 1 & 1), rate, is_mono, side_bytes)


def _read_stated_frames(content: bytes, frame: _Frame) -> int | None:
    """Read the count of frames from a frame that is a Xing header. `None` for any other frame."""
    start = frame.start + 4 + frame.side_bytes
    header = content[start : start + 12]
    has_count = len(header) == 12 and header[:4] in (b"Xing", b"Info") and header[7] & 1
    return (int.from_bytes(header[8:]) or None) if has_count else None


def _build_xing_frame(content: bytes, frames: list[_Frame]) -> bytes:
    """Build a silent frame with a Xing header that counts `frames`, in the format of the first of them.

    It has no checksum, and a bit rate that leaves room for the count.
    """
    _, second, third, fourth = content[frames[0].start : frames[0].start + 4]
    header = bytes([0xFF, second | 1, 0x90 | third & 0x0C, fourth])
    frame = _parse_frame(header, 0)
    assert frame is not None
    count = b"Xing" + (1).to_bytes(4) + len(frames).to_bytes(4)
    return (header + bytes(frame.side_bytes) + count).ljust(frame.end, b"\0")
