"""Study configuration."""
