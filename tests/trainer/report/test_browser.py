import os
import re
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update"
SCRIPT = "<script>document.title=1</script>"

# The report allows no script, so a page around it measures it, at a phone's width.
FRAME = """<iframe src="report.html" style="width: 360px; border: 0" onload="
const page = this.contentDocument, root = page.documentElement;
const drawn = [...page.querySelectorAll('path.line')].filter(path => path.getTotalLength() > 0);
const overflow = root.scrollWidth - root.clientWidth;
document.title = `overflow ${overflow}, scripts ${page.scripts.length}, lines ${drawn.length}`
"></iframe>"""


@pytest.fixture
def awkward(fit, put):
    """A run with 120 classes, 60 columns, two targets, and names that are long or look like markup."""
    random = np.random.default_rng(0)
    table = {f"{'long_' * 20}{i}": random.normal(size=360).round(2) for i in range(58)}
    table |= {
        SCRIPT: random.normal(size=360),
        'a"b': random.choice([SCRIPT, 'a"b'], 360),
        "label": [f'<img src="{"x" * 60}">{i % 120}' for i in range(360)],
        "price": random.normal(size=360),
    }
    put("train.csv", pl.DataFrame(table))
    return fit(
        "data.target=[label,price]",
        "data.validation=0.4",
        "network.layers=[{type:head,target:label},{type:head,target:price,from:features}]",
    )


def test_awkward_names_stay_text_and_nothing_is_fetched(awkward, read):
    report = read(awkward.folder)
    assert not {"script", "img", "link", "iframe"} & set(report.tags)
    assert not [name for name, _ in report.attributes if name in ("src", "href") or name.startswith("on")]
    assert SCRIPT in " ".join(report.cards["Fields"].texts)
    assert len(report.cards["Confusion matrix"].rows) == 13
    assert report.says("column importance is left out")


@pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")
def test_the_page_draws_its_charts_and_fits_a_phone(awkward, tmp_path):
    frame = awkward.folder / "frame.html"
    frame.write_text(FRAME)
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    command = [
        CHROMIUM,
        *QUIET.split(),
        *["--no-sandbox"] * is_root,
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    command += ["--allow-file-access-from-files", "--dump-dom", frame.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert re.search(r"<title>overflow 0, scripts 0, lines [1-9]", shown), shown
