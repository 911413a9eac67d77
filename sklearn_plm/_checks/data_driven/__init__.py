"""The data-driven efficient score test."""
