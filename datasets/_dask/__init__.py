"""Tables whose rows stay on Dask. Dask itself is imported only when one is used."""
