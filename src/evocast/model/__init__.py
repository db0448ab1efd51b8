"""A network with its preparation and intervals: batch and streaming forecasts, and their errors."""
