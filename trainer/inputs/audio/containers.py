"""Finding all the sound in a file whose header states too little, as when it was piped or several were joined."""

import re
from functools import reduce
from itertools import islice, pairwise

from trainer.inputs.audio.mp3 import FRAME_OR_TAG, split_mp3

MOST_RECORDINGS = 1000
MOST_CHUNKS = 1000
WAV_START = re.compile(rb"RIFF....WAVE", re.DOTALL)
AIFF_START = re.compile(rb"FORM....AIF[FC]", re.DOTALL)
FLAC_START = re.compile(rb"fLaC[\x00\x80]\x00\x00\x22")
OGG_START = re.compile(rb"OggS\x00\x02\x00{8}.{12}\x01.(?:\x01vorbis|OpusHead)", re.DOTALL)
CHUNK_START = re.compile(rb"[A-Za-z_][A-Za-z0-9 _]{3}(....)", re.DOTALL)
TAG_START = re.compile(rb"TAG|ID3|APETAGEX")
FLAC_FRAME_START = re.compile(rb"\xff[\xf8\xf9]")
LONGEST_FLAC_FRAME = 1 << 18
FLAC_BLOCKS = (
    {1: 192} | {code: 144 << code for code in range(2, 6)} | {code: 1 << code for code in range(8, 16)}
)
"""The samples in a FLAC frame, by the code in its header. With 6 and 7, the number follows in one or two bytes."""
UNKNOWN_SIZE = b"\xff" * 4


def split_recordings(content: bytes) -> list[bytes]:
    """Split an audio file into one file for each recording in it, with a header that states the whole length.

    Raises `ValueError` if there are too many recordings or frames.
    """
    if WAV_START.match(content):
        recordings = list(map(_mend_wav, _split_at(WAV_START, content)))
    elif AIFF_START.match(content):
        recordings = list(map(_mend_aiff, _split_at(AIFF_START, content)))
    elif FLAC_START.match(content):
        recordings = list(map(_mend_flac, _split_at(FLAC_START, content)))
    elif OGG_START.match(content):
        recordings = _split_at(OGG_START, content)
    elif content.startswith(b".snd") and content[8:12] == bytes(4):
        recordings = [_replace_bytes(content, 8, UNKNOWN_SIZE)]
    elif content.startswith(b"RF64") and content[12:16] == b"ds64" and content[28:36] == bytes(8):
        start = content.find(b"data" + UNKNOWN_SIZE) + 8
        recordings = [_replace_bytes(content, 28, max(len(content) - start, 0).to_bytes(8, "little"))]
    else:
        recordings = split_mp3(content) if FRAME_OR_TAG.match(content) else [content]
    if len(recordings) > MOST_RECORDINGS:
        raise ValueError(f"over {MOST_RECORDINGS:,} recordings are joined in it")
    return recordings


def _split_at(start: re.Pattern[bytes], content: bytes) -> list[bytes]:
    starts = [found.start() for found in islice(start.finditer(content), MOST_RECORDINGS + 1)]
    return [content[first:last] for first, last in pairwise([*starts, len(content)])]


def _replace_bytes(content: bytes, start: int, new: bytes) -> bytes:
    return content[:start] + new + content[start + len(new) :]


def _mend_wav(content: bytes) -> bytes:
    """Mark a WAV file's size as unknown if sound goes on past it, as when the header was never finished."""
    position = 12
    for _ in range(MOST_CHUNKS):
        size = int.from_bytes(content[position + 4 : position + 8], "little")
        end = position + 8 + size
        if end >= len(content):
            break
        if content.startswith(b"data", position):
            # Some writers leave out the byte that pads a chunk of odd size.
            if any(_is_end_of_sound(content, each) for each in (end, end + size % 2)):
                break
            return _replace_bytes(_replace_bytes(content, position + 4, UNKNOWN_SIZE), 4, UNKNOWN_SIZE)
        position = end + size % 2
    return content


def _is_end_of_sound(content: bytes, position: int) -> bool:
    """Whether a WAV file ends at `position`, or goes on there with a tag or a chunk and not with more sound."""
    chunk = CHUNK_START.match(content, position)
    fits = chunk is not None and int.from_bytes(chunk[1], "little") <= len(content)
    return fits or position + 8 > len(content) or TAG_START.match(content, position) is not None


def _mend_aiff(content: bytes) -> bytes:
    """If an AIFF file's sound chunk claims to be empty, set its size to 0, which makes libsndfile read to the end."""
    empty = content.find(b"SSND" + (8).to_bytes(4) + bytes(8))
    return content if empty < 0 else _replace_bytes(content, empty + 4, bytes(4))


def _mend_flac(content: bytes) -> bytes:
    """Fill in the count of samples in a FLAC header that lacks one, from the position that the last frame states."""
    packed = int.from_bytes(content[18:26])  # its last 36 bits are the count
    if packed % 2**36:
        return content
    tail, usual_block = content[-LONGEST_FLAC_FRAME:], int.from_bytes(content[10:12])
    starts = [found.start() for found in FLAC_FRAME_START.finditer(tail)]
    for start in islice(reversed(starts), MOST_CHUNKS):
        if count := _count_samples_through(tail[start : start + 16].ljust(16, b"\0"), usual_block):
            return _replace_bytes(content, 18, (packed + count % 2**36).to_bytes(8))
    return content


def _count_samples_through(header: bytes, usual_block: int) -> int | None:
    """Count the samples of a FLAC stream up to the end of the frame with this header.

    `None` if it is no valid header.
    """
    code, rate_code = header[2] >> 4, header[2] & 15
    ones = 8 - (header[4] ^ 0xFF).bit_length()  # the frame's number is coded as in UTF-8
    end = 4 + max(ones, 1)
    number = reduce(lambda high, byte: high << 6 | byte & 0x3F, header[5:end], header[4] & 0x7F >> ones)
    block_bytes, rate_bytes = {6: 1, 7: 2}.get(code, 0), {12: 1, 13: 2, 14: 2}.get(rate_code, 0)
    block = FLAC_BLOCKS.get(code) or int.from_bytes(header[end : end + block_bytes]) + 1
    is_valid = code and rate_code < 15 and ones in (0, 2, 3, 4, 5, 6, 7) and not header[3] & 1
    if not is_valid or _compute_crc8(header[: end + block_bytes + rate_bytes + 1]):
        return None
    counts_samples = header[1] & 1
    return number * (1 if counts_samples else usual_block) + block


def _compute_crc8(data: bytes) -> int:
    remainder = 0
    for byte in data:
        remainder ^= byte
        for _ in range(8):
            remainder = remainder << 1 ^ (0x107 if remainder & 0x80 else 0)
    return remainder
