"""Declaring options, checking them, and naming them in messages."""
