"""The CoNLL formats: a token on each line with its fields, and a blank line after each sentence."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from layers.errors import InputError, counted
from trainer.readers.conll.settings import UNIVERSAL_FIELDS, ConllConfig
from trainer.readers.tables.cells.columns import quote_cell

DOCUMENT_START = "-DOCSTART-"
METADATA = re.compile(r"# ?[\w.:-]+ = |#(begin|end) document")
"""The start of a comment that no token's line resembles, such as `# sent_id = 4`."""
COMMENT = re.compile(r"#[ \t]|#[\w.:-]+ ?=")
"""The start of a line that is a comment unless it has a token's fields, as `# SYM O` may."""
TOKEN_NUMBER = re.compile(r"[0-9]+([-.][0-9]+)?")
"""The number of a token, or that of a multiword range (`3-4`) or an empty node (`8.1`), which are not tokens."""
UNSPECIFIED = "_"
ALWAYS_TAGGED = ("upos", "xpos", "deprel")
"""The fields of CoNLL-U in which `_` is a missing tag. In others, such as `feats`, it says that there is none."""


class TokenLine(NamedTuple):
    line: int
    fields: list[str]


Sentence = list[TokenLine]


@dataclass(frozen=True)
class ConllFile:
    """The sentences of a file. Fields are chosen only when asked for, so a file to predict needs no tags."""

    sentences: Sequence[Sentence]
    is_numbered: bool
    """Whether the first field numbers the tokens of each sentence."""
    config: ConllConfig
    source: str

    @classmethod
    def parse(cls, text: str, config: ConllConfig, source: str) -> Self:
        sentences = list(_split_sentences(text.split("\n"), source))
        is_numbered = config.tokens != 1 and bool(sentences) and _are_numbered(sentences)
        if is_numbered:
            sentences = [tokens for each in sentences if (tokens := _keep_whole_numbers(each, source))]
        if not sentences:
            fix = "give a token on each line, and a blank line after each sentence"
            raise InputError("the file holds no sentences", fix=fix, place=source)
        return cls(sentences, is_numbered, config, source)

    @property
    def lines(self) -> list[int]:
        """The line of each sentence's first token."""
        return [sentence[0].line for sentence in self.sentences]

    @property
    def may_be_prose(self) -> bool:
        """Whether lines of words would read the same: several fields, in one sentence or on single lines."""
        is_flat = len(self.sentences) == 1 or all(len(each) == 1 for each in self.sentences)
        return is_flat and self._width > 1 and not self.is_numbered

    def read_tokens(self) -> list[list[str]]:
        position = self._find_tokens()
        return [[token.fields[position] for token in sentence] for sentence in self.sentences]

    def read_tags(self) -> list[list[str]]:
        """The tags of each sentence. A missing one is blank."""
        position = self._find_tags()
        tags = [[token.fields[position] for token in sentence] for sentence in self.sentences]
        if self._is_universal and UNIVERSAL_FIELDS[position] in ALWAYS_TAGGED:
            return [["" if tag == UNSPECIFIED else tag for tag in sentence] for sentence in tags]
        return tags

    @property
    def _width(self) -> int:
        return len(self.sentences[0][0].fields)

    @property
    def _is_universal(self) -> bool:
        return self.is_numbered and self._width == len(UNIVERSAL_FIELDS)

    def _find_tokens(self) -> int:
        if self.config.tokens is None or self._width == 1:
            return 1 if self.is_numbered else 0
        return self._find_field("tokens", self.config.tokens)

    def _find_tags(self) -> int:
        tokens = self._find_tokens()
        if self.config.tags is not None and self._width > 1:
            position = self._find_field("tags", self.config.tags)
        elif self._is_universal:
            position = UNIVERSAL_FIELDS.index("upos")
        elif self.is_numbered and self._width > 3:  # such formats end in anything, even an annotator's name
            problem = f"any of the fields 3 to {self._width} may hold the tags"
            raise self._make_error(problem, "give its number in `data.conll.tags`")
        else:
            position = self._width - 1
        if position != tokens:
            return position
        if self.config.tags is None or self._width == 1:
            raise self._make_error(
                "the tokens have no tags",
                "put each tag after its token, with a tab or a space between; only `predict` needs none",
            )
        raise self._make_error(f"field {position + 1} holds the tokens", "give `data.conll.tags` another")

    def _find_field(self, key: str, choice: int | str) -> int:
        if isinstance(choice, str) and self._is_universal:
            return UNIVERSAL_FIELDS.index(choice)
        if isinstance(choice, int) and choice <= self._width:
            return choice - 1
        reason = "this file is not CoNLL-U" if isinstance(choice, str) else f"a line has {self._width} fields"
        problem = f"`data.conll.{key}` is `{choice}`, but {reason}"
        raise self._make_error(problem, f"give a number from 1 to {self._width}")

    def _make_error(self, problem: str, fix: str) -> InputError:
        return InputError(problem, fix=fix, place=f"{self.source}:{self.sentences[0][0].line}")


def _split_sentences(lines: Sequence[str], source: str) -> Iterator[Sentence]:
    """Group a file's lines into sentences, without the comments above each. All must have the same number of fields."""
    first = next((line for line in lines if not _ends_sentence(line) and not line.startswith("#")), "")
    metadata = re.compile("#") if _starts_universal(first.split("\t")) else METADATA
    if (model := _find_model_line(lines, metadata)) is None:
        return
    has_tabs = "\t" in lines[model].rstrip(" \t")
    width = len(_split_fields(lines[model], has_tabs))
    sentence: Sentence = []
    for number, line in enumerate(lines, 1):
        if _ends_sentence(line):
            if sentence:
                yield sentence
            sentence = []
            continue
        fields = _split_fields(line, has_tabs)
        fits = len(fields) == width and (has_tabs or "\t" not in line.strip(" \t"))
        if not sentence and (metadata.match(line) or (COMMENT.match(line) and not fits)):
            continue
        if not fits:
            raise _make_width_error(line, f"{source}:{number}", model + 1, width, has_tabs)
        sentence.append(TokenLine(number, fields))
    if sentence:
        yield sentence


def _find_model_line(lines: Sequence[str], metadata: re.Pattern[str]) -> int | None:
    """Find the index of the line that shows the file's separator and fields: the first that cannot be a comment."""
    doubtful = None
    for index, line in enumerate(lines):
        if _ends_sentence(line) or metadata.match(line):
            continue
        if not COMMENT.match(line):
            return index
        if doubtful is None and line.startswith("#\t"):
            doubtful = index
    return doubtful


def _starts_universal(fields: Sequence[str]) -> bool:
    """Whether the fields of a file's first token are those of CoNLL-U, in which no token's line starts with `#`."""
    return len(fields) == len(UNIVERSAL_FIELDS) and TOKEN_NUMBER.fullmatch(fields[0]) is not None


def _ends_sentence(line: str) -> bool:
    return not line.strip(" \t") or line.startswith(DOCUMENT_START)


def _split_fields(line: str, has_tabs: bool) -> list[str]:
    """Split a line at tabs or at runs of spaces. Other white space, such as a no-break space, may be a token."""
    if has_tabs:
        return [field.strip(" ") for field in line.rstrip(" \t").split("\t")]
    return [field for field in line.strip(" \t").split(" ") if field]


def _make_width_error(line: str, place: str, model: int, width: int, has_tabs: bool) -> InputError:
    if not has_tabs and "\t" in line.strip(" \t"):
        problem = f"this line has a tab between its fields, but line {model} has none"
    else:
        found = counted(len(_split_fields(line, has_tabs)), "field")
        problem = f"this line has {found}, but line {model} has {width}"
    fix = (
        f"write one token on each line, all with the same fields and {'tabs' if has_tabs else 'spaces'} between them"
        f"{'' if has_tabs else '; whole sentences go in a table, as its column `tokens`'}"
    )
    return InputError(problem, fix=fix, place=place)


def _are_numbered(sentences: Sequence[Sentence]) -> bool:
    """Whether the first field numbers the tokens: it does in CoNLL-U, and if it counts up in most sentences."""
    fields = sentences[0][0].fields
    if _starts_universal(fields):
        return True
    longer = [sentence for sentence in sentences if len(sentence) > 1]
    return len(fields) > 1 and 2 * sum(map(_counts_up, longer)) > len(longer)


def _counts_up(sentence: Sentence) -> bool:
    if not all(TOKEN_NUMBER.fullmatch(token.fields[0]) for token in sentence):
        return False
    numbers = [token.fields[0] for token in sentence if token.fields[0].isdigit()]
    start = 0 if numbers[:1] == ["0"] else 1
    return len(numbers) > 1 and all(text == str(number) for number, text in enumerate(numbers, start))


def _keep_whole_numbers(sentence: Sentence, source: str) -> Sentence:
    """Drop the multiword ranges and the empty nodes from a sentence whose tokens are numbered."""
    for line, (number, *_) in sentence:
        if not TOKEN_NUMBER.fullmatch(number):
            raise InputError(
                f"this line starts with {quote_cell(number)}, where others have their token's number",
                fix="correct it; if the first field holds the tokens, set `data.conll.tokens: 1`",
                place=f"{source}:{line}",
            )
    return [token for token in sentence if token.fields[0].isdigit()]
