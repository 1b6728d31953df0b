"""Array operations in the forms that XLA runs fastest on each platform. They know no statistics."""
