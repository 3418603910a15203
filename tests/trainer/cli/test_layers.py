import subprocess
import sys
from pathlib import Path

from layers.base import KINDS
from layers.export import manual

ROOT = Path(__file__).parents[3]


def test_every_kind_is_listed(stackfit):
    listed = {line.split(" ")[0] for line in stackfit("layers").out.splitlines()}
    assert listed >= KINDS.keys()


def test_an_entry_gives_options_defaults_and_choices(stackfit):
    outcome = stackfit("layers", "rnn")
    for pattern in (r"hidden_size \(required\)", r"bidirectional \(false\)", "`lstm`, `gru`", "`from`"):
        assert outcome.says(pattern)


def test_a_shorthand_leads_to_its_kind(stackfit):
    assert stackfit("layers", "gelu").out == stackfit("layers", "activation").out


def test_an_unknown_type_gets_a_suggestion(stackfit):
    assert stackfit("layers", "dens", status=2).says("did you mean `dense`")


def test_every_kind_and_option_is_described():
    for kind in filter(KINDS.is_built_in, KINDS.values()):
        assert manual.summary(kind), kind
        assert all(field.description for field in kind.model_fields.values()), kind


def test_the_page_is_current():
    page = (ROOT / "docs/layers.md").read_text(encoding="utf-8")
    assert page == manual.as_markdown(), "run `python -m layers.export.manual > docs/layers.md`"


def test_the_manual_and_the_schema_need_no_torch():
    script = (
        "import sys; from trainer.cli.main import main\n"
        "assert [main(words) for words in (['layers'], ['layers', 'rnn'], ['schema'])] == [0, 0, 0]\n"
        "assert 'torch' not in sys.modules"
    )
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
