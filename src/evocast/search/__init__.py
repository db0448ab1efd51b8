"""Search as ask and tell: one loop drives any strategy over any workers."""
