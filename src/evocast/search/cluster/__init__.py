"""Workers in other processes: MPI ranks, Dask workers, or those of any executor."""
