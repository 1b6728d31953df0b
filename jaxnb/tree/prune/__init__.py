"""Cutting a grown tree back, and shrinking its class shares."""
