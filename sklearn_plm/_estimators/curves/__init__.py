"""A curve at points of the user's choice, through every term that holds its covariates.

question   which smooth is meant, and the axes along which its curve runs
inverse    from an expression's values back to its column's
points     the user's points, or a grid
effects    the curve at those points, with its band
table      what ``smooth_effect`` returns
"""
