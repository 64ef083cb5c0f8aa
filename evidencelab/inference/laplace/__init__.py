"""The Laplace engine, for every likelihood without a closed form."""
