"""Sizes past which input is refused at once. Each is well above real use."""

COLUMNS = 20_000
CELLS = 500_000_000
UNPACKED_BYTES = 8 * 2**30
HORIZON = 2_000
OUTPUTS = 200_000
WEIGHTS = 20_000_000
NODES = 500_000
MODEL_BYTES = 2**29
