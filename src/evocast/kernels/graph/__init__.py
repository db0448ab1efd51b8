"""One kernel for every genome: the genome arrives as arrays, so nothing is compiled per network."""
