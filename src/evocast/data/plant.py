"""A simulated plant, for the demo and for tests: a gas-fired water heater, logged once a minute."""

import numpy as np
import polars as pl

TARGET = "outlet_temp"
_SETTLING = 200


def simulate(rows: int, seed: int) -> pl.DataFrame:
    """The outlet follows the fuel after 4 minutes and the inlet after 7. Heat saturates, and is shared by the flow."""
    rng, total = np.random.default_rng(seed), rows + _SETTLING

    def lagging(signal: np.ndarray, minutes: float) -> np.ndarray:
        response = np.exp(-np.arange(_SETTLING) / minutes)
        return np.convolve(signal, response / response.sum())[:total]

    def setting(low: float, high: float, minutes: float) -> np.ndarray:
        return rng.uniform(low, high, total)[np.cumsum(rng.random(total) < 1 / minutes) % total]

    fuel, flow = lagging(setting(10, 90, 14), 1.0), lagging(setting(20, 60, 25), 1.5)
    air, inlet = lagging(setting(0.7, 1.5, 40), 2.0), 12 + lagging(rng.normal(0, 14, total), 20)
    heat = 1800 * np.tanh(np.roll(fuel, 4) / 55) * np.exp(-2 * (np.roll(air, 2) - 1.1) ** 2)
    sensors = {
        "fuel_valve": (fuel, 0.3),
        "air_ratio": (air, 0.005),
        "water_flow": (flow, 0.3),
        "inlet_temp": (inlet, 0.05),
        "room_temp": (20 + lagging(rng.normal(0, 10, total), 40), 0.1),
        TARGET: (lagging(np.roll(inlet, 7) + heat / np.maximum(flow, 1), 3.0), 0.15),
    }
    return pl.DataFrame({name: rng.normal(true, noise)[_SETTLING:].round(3) for name, (true, noise) in sensors.items()})
