"""The time column of a forecast: how its times are written, their zones, and the frequency of their steps."""
