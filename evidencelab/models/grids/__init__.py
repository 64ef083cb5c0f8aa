"""Point sets that bases and kernels are built on."""
