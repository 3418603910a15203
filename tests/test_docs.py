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
