"""Forecasting with a published Chronos model, through the package of its makers."""
