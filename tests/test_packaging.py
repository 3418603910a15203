import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
INSTALLED_AS = {
    "layers": "layers",
    "stackfit": "stackfit",
    "trainer": "trainer",
    "configs": "trainer/configs",
}


@pytest.mark.slow
def test_a_wheel_built_from_the_sdist_holds_every_source_file_and_config(tmp_path):
    source, expected = tmp_path / "source", set()
    for folder, installed in INSTALLED_AS.items():
        copy = shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__", ".*")
        )
        expected |= {
            f"{installed}/{path.relative_to(copy).as_posix()}" for path in copy.rglob("*") if path.is_file()
        }
    for path in [ROOT / "pyproject.toml", *ROOT.glob("README.md")]:
        shutil.copy(path, source)

    # With no flag for either, `build` makes the sdist and then the wheel from it.
    done = subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", source], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    (wheel,) = source.glob("dist/*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected
