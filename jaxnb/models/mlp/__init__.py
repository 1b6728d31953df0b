"""A perceptron fitted to a table."""
