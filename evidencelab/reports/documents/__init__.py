"""Report content and file writers."""
