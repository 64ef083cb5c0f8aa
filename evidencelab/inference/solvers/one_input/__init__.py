"""Linear algebra that exploits the spacing or the order of the rows along one input."""
