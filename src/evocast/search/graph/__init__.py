"""Graph evolution (EXAMM): islands of genomes that grow by mutation and crossover."""
