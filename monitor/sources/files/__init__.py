"""Reads CSV, JSON Lines and Parquet files, gzipped or not, a batch at a time."""
