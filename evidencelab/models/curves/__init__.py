"""Named curves and typed formulas as mean functions: priors, evaluation and derivatives."""
