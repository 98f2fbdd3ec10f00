"""Dealing cells out: to this process, to local jobs or to a Dask cluster."""
