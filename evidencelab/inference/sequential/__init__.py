"""The evidence of every prefix of the rows, under the priors of the whole table."""
