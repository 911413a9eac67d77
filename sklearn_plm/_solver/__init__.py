"""The three stages of a fit. They see rows only through sums."""
