"""Numerical building blocks that know only arrays."""
