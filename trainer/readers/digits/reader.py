"""The handwritten digits that scikit-learn ships (E. Alpaydin and C. Kaynak, UCI repository)."""

import polars as pl

from layers.errors import InputError, suggestion
from trainer.config.data import DataConfig
from trainer.config.sources import PACKAGED_PREFIX
from trainer.readers.base import Request
from trainer.readers.fields import Fields, FieldsReader

TABLE, IMAGES = "sklearn:digits", "sklearn:digit-images"


class DigitsReader(FieldsReader[str], name="digits"):
    @classmethod
    def suits(cls, source: object, data: DataConfig) -> bool:
        return isinstance(source, str) and source.startswith(PACKAGED_PREFIX)

    def fields(self, request: Request | None) -> Fields:
        from sklearn.datasets import load_digits

        if self.source not in (TABLE, IMAGES):
            raise InputError(
                f"there is no data set {self.source}", fix=suggestion(self.source, [TABLE, IMAGES])
            )
        digits = load_digits()
        if self.source == TABLE:
            frame = pl.DataFrame(digits.data, digits.feature_names).with_columns(digit=digits.target)
            return Fields(frame.to_dict())
        images = (digits.images * (255 / 16)).round().astype("uint8")
        return Fields({"image": images, "digit": pl.Series(digits.target)})
