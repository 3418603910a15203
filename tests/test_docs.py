import inspect
import pkgutil
import re
from pathlib import Path

import pytest

from trainer.config.composition import compose

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def run_files(page):
    """YAML blocks of sections. Lists of layers alone are the layer manual's examples."""
    blocks = re.findall(r"```yaml\n(.*?)```", page.read_text(), flags=re.DOTALL)
    return [block for block in blocks if not block.lstrip().startswith("-")]


@pytest.mark.parametrize(
    "text", [text for page in PAGES for text in run_files(page)], ids=lambda text: text[:30]
)
def test_the_run_files_in_the_docs_are_valid(text, tmp_path):
    (tmp_path / "run.yaml").write_text(text)
    config = compose(tmp_path / "run.yaml", []).config
    assert config.model_fields_set >= set(re.findall(r"(?m)^(\w+):", text)) - {"defaults", "hydra"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def anchors(path):
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_extension_points_have_the_members_that_the_architecture_gives():
    page = (Path(__file__).parents[1] / "docs/architecture.md").read_text("utf-8")
    tables = re.findall(r"\| `([\w.]+)`, with `\w+=` \|.*\n\|[-|]+\n((?:\|.*\n)+)", page)
    assert len(tables) == 8
    for dotted, rows in tables:
        base = pkgutil.resolve_name(dotted)
        members = re.findall(
            r"`(\w+)(?:\((.*?)\))?`", " ".join(row.split("|")[1] for row in rows.splitlines())
        )
        assert base.__abstractmethods__ <= {name for name, _ in members}, dotted
        for name, written in members:
            assert hasattr(base, name) or name in base.__annotations__, (dotted, name)
            if written:
                parameters = [
                    each for each in inspect.signature(getattr(base, name)).parameters if each != "self"
                ]
                wanted = written.replace("*", "").split(", ")
                assert parameters[: len(wanted)] == wanted, (dotted, name)
