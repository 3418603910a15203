"""Splitting raw text into words in the way that a tagger's training words were split."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Self

import regex

from layers.options import Options
from trainer.inputs.text.encoder import LEAST_COUNT
from trainer.inputs.text.tokenizer import UNSPACED

LETTER = rf"[\w--[{UNSPACED}]]"
"""A letter or digit of a script that parts its words by spaces."""
LINK = r"(?:https?://|www\.)\S*[\w/]"
CLITIC = r"n't|'\w{1,2}"
INNER_SHARE = 0.05
"""A sign joins letters if training words hold it there at least this often, for each time that it stands alone."""
MOST_WHOLE_WORDS = 20_000


def _compile(pattern: str, **lists: Any) -> "regex.Pattern[str]":
    return regex.compile(pattern, regex.V1, **lists)


class WordSplitter(Options):
    """What the training words show of how they were split. A sign is parted from a word unless a rule keeps it."""

    leading: str = ""
    """The signs that stay at the start of a word, as in `#tag`."""
    inner: str = ""
    trailing: str = ""
    whole: list[str] = []
    """The recurring words that those rules would cut, such as `Mr.` and `:)`, or those of a script without spaces."""
    clitics: list[str] = []
    """The endings that are words of their own, such as `n't`."""
    keeps_links: bool = False
    composes_accents: bool = True
    """Whether the training words have each letter and its accent as one character (NFC)."""
    curls_apostrophes: bool = False
    """Whether the training words have curly apostrophes. If not, those of a text are read as straight ones."""

    @classmethod
    def learn(cls, counts: Mapping[str, int]) -> Self:
        """Learn the rules from how often each training word occurs."""
        words = {word: count for word, count in counts.items() if not regex.match(LINK, word)}

        def count_signs(pattern: str) -> Counter[str]:
            found, compiled = Counter[str](), _compile(pattern)
            for word, count in words.items():
                found.update(dict.fromkeys(compiled.findall(word), count))
            return found

        alone = count_signs(r"(?<=^\W*)\W(?=\W*$)")

        def choose_signs(pattern: str, share: float) -> str:
            found = count_signs(pattern)
            return "".join(
                sorted(sign for sign, count in found.items() if count > share * alone[sign] and sign.strip())
            )

        def count_attached(clitic: str) -> int:
            return sum(count for word, count in words.items() if word.endswith(clitic) and word != clitic)

        recurring = [
            word
            for word in sorted(words, key=lambda word: (-words[word], word))
            if words[word] >= LEAST_COUNT
        ]
        rules = cls(
            leading=choose_signs(r"^\W(?=\w)", 1),
            inner=choose_signs(r"(?<=\p{L})\W(?=\w)", INNER_SHARE),
            trailing=choose_signs(r"(?<=\w)\W$", 1),
            clitics=[
                word
                for word in recurring
                if regex.fullmatch(CLITIC, word) and words[word] > count_attached(word)
            ],
            keeps_links=len(words) < len(counts),
            composes_accents=all(unicodedata.is_normalized("NFC", word) for word in words),
            curls_apostrophes=any("\N{RIGHT SINGLE QUOTATION MARK}" in word for word in words),
        )
        whole = [
            word
            for word in recurring
            if not regex.search(r"\s", word)
            and len(list(rules.split(word))) > 1
            and (word in rules.clitics or words[word] >= words.get(regex.sub(r"^\W+|\W+$", "", word), 0))
        ]
        return rules.clone(whole=sorted({*whole[:MOST_WHOLE_WORDS], *rules.clitics}))

    @cached_property
    def _word_pattern(self) -> "regex.Pattern[str]":
        """Matches a link, a word with its signs, a letter of a script without spaces, or a run of a sign."""
        letters = rf"(?:(?!\L<clitics>\b){LETTER})+"
        joint = r"(?!\L<clitics>\b)\L<inner>|(?<=\d)[.,:](?=\d)"
        word = rf"\L<leading>?{letters}(?:(?:{joint}){letters})*\L<trailing>*"
        lists = {
            "leading": self.leading,
            "inner": self.inner,
            "trailing": self.trailing,
            "clitics": self.clitics,
        }
        link = f"{LINK}|" if self.keeps_links else ""
        # An empty list would match everywhere. No word holds a space.
        return _compile(
            rf"{link}{word}|(?=\w)\X|(\X)\1*", **{name: [*each, " "] for name, each in lists.items()}
        )

    @cached_property
    def _whole_pattern(self) -> "regex.Pattern[str]":
        return _compile(rf"\L<whole>(?!(?<={LETTER}){LETTER})", whole=[*self.whole, " "])

    def respell(self, word: str) -> str:
        """Write a word's accents as the training words have theirs."""
        return unicodedata.normalize("NFC", word) if self.composes_accents else word

    def split(self, chunk: str) -> Iterator[str]:
        """Cut a text without spaces into words, whose lengths add up to its own.

        >>> splitter = WordSplitter.learn({"#wow": 3, "Mr.": 2, ".": 9, "n't": 2})
        >>> list(splitter.split("(Mr.Li/#help/isn't/3.5)..."))
        ['(', 'Mr.', 'Li', '/', '#help', '/', 'is', "n't", '/', '3.5', ')', '...']
        """
        if not self.curls_apostrophes:
            chunk = chunk.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
        start = 0
        while start < len(chunk):
            matches = (pattern.match(chunk, start) for pattern in (self._word_pattern, self._whole_pattern))
            end = max(match.end() for match in matches if match)
            yield chunk[start:end]
            start = end
