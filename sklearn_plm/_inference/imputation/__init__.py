"""Multiple imputation, on arrays. Each part imports only those above it.

variable    A column with gaps, and the values that can fill them.
covariates  The law of a covariate given the others.
errors      The law of additive errors.
outcome     The law of the outcome given the covariates.
chain       Draws of the gaps from both laws (Bartlett, Seaman, White and Carpenter, 2015).
pooling     One fit from those of the completed tables.
"""
