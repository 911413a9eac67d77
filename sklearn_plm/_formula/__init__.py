"""Formulas: their terms, and the expressions in those."""
