"""Stack search: random sampling and the self-adapting (μ + λ) strategy."""
