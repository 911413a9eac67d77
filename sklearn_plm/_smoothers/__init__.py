"""Spline and kernel backends, behind the protocol in `protocol`."""
