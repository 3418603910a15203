"""Test scores of one seed on sequence targets, entities and pairs of texts, with the seconds of the whole command."""

from pathlib import Path

from benchmarks.results import Results
from benchmarks.settings import Settings
from benchmarks.suites.tasks import THREE_FILES, Case, score_cases

WNUT_FILES = (
    ("train", "wnut17train.conll"),
    ("validation", "emerging.dev.conll"),
    ("test", "emerging.test.annotated"),
)
SICK = ("data.target=relatedness", "data.ignore=entailment")
PAIR = (
    "{type:pretrained,model:sentence-transformers/all-MiniLM-L6-v2,from:[sentence1,sentence2],frozen:false}"
)

CASES = {
    "g2p": Case(
        "g2p-english",
        "accuracy",
        ("data.target=phones", "data.units={word:character,phones:word}"),
        THREE_FILES,
    ),
    "spoken digits": Case("spoken-digit-strings", "error_rate", ("data.target=text", "data.ignore=speaker")),
    "wnut17 with adapters": Case(
        "wnut17",
        "span_f1",
        ("data.target=tags", "network=pretrained", "network.layers.pretrained.lora.rank=8"),
        WNUT_FILES,
    ),
    "sick frozen": Case("sick", "r2", (*SICK, "network=pretrained"), THREE_FILES),
    "sick as a pair": Case("sick", "r2", (*SICK, f"network.layers=[{PAIR},head]"), THREE_FILES),
}


def run(settings: Settings, folder: Path) -> Results:
    return score_cases(CASES, settings, folder)
