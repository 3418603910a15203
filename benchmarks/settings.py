"""What the command line chose, and how a benchmark says that it cannot run."""

from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Settings:
    data: Path
    fashion_mnist: Path
    peers: list[str]
    repeats: int


class Unavailable(Exception):
    """Data or a peer is absent. The message says how to get it."""


def require(path: Path, remedy: str) -> Path:
    if not path.exists():
        raise Unavailable(f"{path} is missing; {remedy}")
    return path
