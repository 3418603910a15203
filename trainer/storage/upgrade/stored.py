"""The plain data that checkpoints, run folders and sweep folders hold."""

from typing import Any

Stored = dict[str, Any]
