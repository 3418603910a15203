"""The handwritten digits that scikit-learn ships (E. Alpaydin and C. Kaynak, UCI repository)."""

import polars as pl

from trainer.readers.arrays.reader import Fields, FieldsReader
from trainer.readers.base import Request

TABLE, IMAGES = "sklearn:digits", "sklearn:digit-images"


class DigitsTable(FieldsReader):
    name = TABLE

    def fields(self, request: Request | None) -> Fields:
        from sklearn.datasets import load_digits

        digits = load_digits()
        frame = pl.DataFrame(digits.data, digits.feature_names).with_columns(digit=digits.target)
        return Fields(frame.to_dict())


class DigitImages(FieldsReader):
    name = IMAGES

    def fields(self, request: Request | None) -> Fields:
        from sklearn.datasets import load_digits

        digits = load_digits()
        images = (digits.images * (255 / 16)).round().astype("uint8")
        return Fields({"image": images, "digit": pl.Series(digits.target)})


READERS: dict[str, type[DigitsTable | DigitImages]] = {TABLE: DigitsTable, IMAGES: DigitImages}
