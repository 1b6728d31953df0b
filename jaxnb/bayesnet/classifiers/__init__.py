"""Networks in which one variable is the class: TAN, AODE, and climbed or given edges."""
