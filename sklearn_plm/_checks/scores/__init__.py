"""Features of the covariates, summed against residuals and corrected for the fit."""
