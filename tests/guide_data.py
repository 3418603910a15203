"""Small made-up stand-ins for the public data of the guides, with the same paths and columns."""

from datetime import datetime, timedelta
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import polars as pl
import soundfile
from PIL import Image


def _write_splits(folder, frame):
    Path(folder).mkdir(exist_ok=True)
    cut = len(frame) * 4 // 5
    frame[:cut].write_csv(f"{folder}/train.csv")
    frame[cut:].write_csv(f"{folder}/test.csv")


def adult(random):
    age = random.integers(18, 80, 200)
    sex = random.choice(["Female", "Male"], 200)
    _write_splits(
        "adult", pl.DataFrame({"age": age, "sex": sex, "income": np.where(age > 55, ">50K", "<=50K")})
    )


def coil2000(random):
    score = random.normal(size=600)
    buys = np.where(score + random.normal(size=600) > 2, "Yes", "No")
    _write_splits("coil2000", pl.DataFrame({"PPERSAUT": score, "Purchase": buys}))


def telco(random):
    has_fibre = random.random(400) < 0.4
    columns = {
        "customerID": [f"{number}-ABC" for number in random.permutation(400)],
        "gender": random.choice(["Female", "Male"], 400),
        "InternetService": np.where(has_fibre, "Fiber optic", "DSL"),
        "MonthlyCharges": (40 + 40 * has_fibre + random.normal(0, 5, 400)).round(2),
        "Churn": np.where(random.random(400) < 0.2 + 0.2 * has_fibre, "Yes", "No"),
    }
    Path("telco").mkdir()
    pl.DataFrame(columns).write_csv("telco/telco.csv")


def nord_pool(random):
    hours = np.arange(24 * 25)
    frame = pl.DataFrame(
        {
            "date": [datetime(2030, 1, 1) + timedelta(hours=hour) for hour in hours.tolist()],
            "grid_load_forecast": random.normal(size=len(hours)),
            "wind_power_forecast": random.normal(size=len(hours)),
            "price": 30 + 5 * np.sin(hours * np.pi / 12) + random.normal(size=len(hours)),
        }
    )
    _write_splits("nord-pool", frame)
    is_past = pl.int_range(pl.len()) < 24 * 7
    frame.tail(24 * 8).with_columns(price=pl.when(is_past).then("price")).write_csv("recent.csv")


def walmart(random):
    weeks = [datetime(2030, 1, 4).date() + timedelta(weeks=week) for week in range(74)]
    rows = [(store, dept, day, day.day < 4) for store in (1, 2) for dept in (1, 2) for day in weeks]
    frame = pl.DataFrame(rows, ["Store", "Dept", "Date", "IsHoliday"], orient="row")
    frame.filter(pl.col("Date") >= weeks[70]).write_csv("plan.csv")
    sales = frame.with_columns(Weekly_Sales=random.normal(1000, 50, len(frame))).filter(
        pl.col("Date") < weeks[70]
    )
    Path("walmart").mkdir()
    with ZipFile("walmart/train.csv.zip", "w") as archive:
        archive.writestr("train.csv", sales.write_csv())


def flowers17(random):
    for split, count in (("train", 10), ("test", 2)):
        for name in ("flower_01", "flower_02"):
            (folder := Path("flowers17", split, name)).mkdir(parents=True)
            for number in range(count):
                Image.fromarray(random.integers(0, 256, (20, 24, 3), np.uint8)).save(folder / f"{number}.jpg")


def banking77(random):
    texts = [" ".join(random.choice(["the", "film", "was", "good", "bad", "paris"], 6)) for _ in range(60)]
    _write_splits("banking77", pl.DataFrame({"text": texts, "category": ["card_arrival", "age_limit"] * 30}))


def esc10(random):
    Path("esc10").mkdir()
    names = [f"{number}.wav" for number in range(30)]
    for name in names:
        soundfile.write(f"esc10/{name}", random.uniform(-0.5, 0.5, 4000), 16_000)
    _write_splits("esc10", pl.DataFrame({"audio": names, "label": ["rain", "rooster"] * 15, "fold": 1}))


def spoken_digits(random):
    Path("spoken-digit-strings").mkdir()
    names = [f"{number}.wav" for number in range(30)]
    for name in names:
        soundfile.write(f"spoken-digit-strings/{name}", random.uniform(-0.5, 0.5, 4000), 8000)
    texts = pl.DataFrame({"audio": names, "text": ["one", "two six"] * 15, "speaker": "george"})
    _write_splits("spoken-digit-strings", texts)


def wnut17(random):
    Path("wnut17").mkdir()
    lines = ["the\tO", "film\tO", "paris\tB-location"]
    for name in ("wnut17train.conll", "emerging.dev.conll", "emerging.test.annotated"):
        Path("wnut17", name).write_text("\n\n".join("\n".join(random.choice(lines, 6)) for _ in range(30)))


def penguins(random):
    measures = ("bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g", "year")
    columns = {name: random.uniform(10, 5000, 60).round(1) for name in measures}
    labels = {
        "species": ["Adelie", "Chinstrap", "Gentoo"] * 20,
        "sex": ["female", "male"] * 30,
        "island": "Dream",
    }
    pl.DataFrame(columns | labels).write_csv("penguins.csv")


STAND_INS = {
    "adult/": adult,
    "coil2000/": coil2000,
    "telco/": telco,
    "nord-pool/": nord_pool,
    "walmart/": walmart,
    "flowers17/": flowers17,
    "banking77/": banking77,
    "esc10/": esc10,
    "spoken-digit-strings/": spoken_digits,
    "wnut17/": wnut17,
    "penguins.csv": penguins,
}
"""By what a guide that needs one says."""
