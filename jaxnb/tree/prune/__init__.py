"""Cutting a grown tree back, shrinking its class shares, and scoring both on held-out rows."""
