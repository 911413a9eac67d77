"""Functions of the outcome whose mean is zero at any covariates, if the model is true."""
