"""Stacked LSTMs: forecasts and training in float32, and random sampling with 16-bit states."""
