"""The host side of a table: reading it, telling its types, and encoding it as arrays."""
