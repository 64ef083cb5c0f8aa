"""The engine of `additive`, which averages over the subsets of its candidate terms."""
