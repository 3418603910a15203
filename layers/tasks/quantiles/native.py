from layers.native.losses import native_loss
from layers.tasks.number.native import record
from layers.tasks.quantiles.spec import QuantileRegression

native_loss(QuantileRegression)(record)
