"""Tests of a model's fit, on arrays. Each part imports only those above it.

examination     What goes in: rows beside a model's predictions for them.
findings        What comes out.
sample          The pilot: bins, the design's projection, and a bounded sample of the rows.
scores          Sums of features times residuals, corrected for the fit, with their covariance.
residuals       Those residuals, from the likelihood or from ranks.
independence    The test of Das and Ruidas.
data_driven     The test of Inglot and Ledwina.
proportional    The test of proportional odds.
misfit          The shape of what a test found, and its likely cause.
hazards         The test of proportional hazards.
imputations     One test from those of several completed tables.
calibration     P-values from outcomes that the fitted model draws.
"""
