"""Small recurrent forecasters for sensor logs, designed by neuro-evolution."""
