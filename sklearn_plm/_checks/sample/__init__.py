"""A bounded sample of the rows, which stands in for them in all but the sums of scores."""
