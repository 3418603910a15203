from dataclasses import dataclass, field
from html.parser import HTMLParser
from pathlib import Path

import pytest


@dataclass
class Card:
    texts: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)


class Report(HTMLParser):
    """A page as its reader meets it: the header, then cards by their titles."""

    def __init__(self, path):
        super().__init__()
        self.header = self._card = Card()
        self.cards, self.tags, self.attributes = {}, [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes
        self._card = Card() if tag == "figure" else self._card
        self._card.tags.append(tag)
        if tag == "tr":
            self._card.rows.append([])

    def handle_data(self, text):
        if not text.strip() or self.lasttag in ("style", "h2"):
            return
        if self.lasttag == "h3" and not self._card.texts:
            self.cards.setdefault(text, self._card)
        self._card.texts.append(text.strip())
        if self._card.rows:
            self._card.rows[-1].append(text.strip())

    def says(self, words):
        return words in " ".join(self.header.texts)


@pytest.fixture
def read():
    return lambda path: Report(path / "report.html" if Path(path).is_dir() else path)
