from layers.native.losses import native_loss
from layers.tasks.number.native import record
from layers.tasks.vector.spec import VectorRegression

native_loss(VectorRegression)(record)
