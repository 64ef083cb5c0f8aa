"""State and job scheduling; no widgets."""
