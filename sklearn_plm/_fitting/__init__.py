"""Estimation from chunks of rows."""
