"""Networks as plain values: cell equations, genomes, stacks and the fixed networks."""
