"""Weighted counts and moments, and the estimates and information measures made of them."""
