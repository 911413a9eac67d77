"""An exponential family with its random effects integrated out. Each part imports those above it.

levels      The rows in the order of the main factor, and sums within its levels.
quadrature  The posterior of each of those levels' effects, by adaptive Gauss-Hermite quadrature.
marginal    The loss about one point, with the other factors integrated out by Laplace's method.
variances   A scoring step for the variances, on the restricted likelihood.
likelihood  What the solver sees.
"""
