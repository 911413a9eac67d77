"""The test that residuals are independent of the covariates."""
