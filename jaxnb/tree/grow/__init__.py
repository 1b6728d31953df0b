"""Growing a tree: `job` describes it, `decisions` splits a batch of nodes, and `grower` loops."""
