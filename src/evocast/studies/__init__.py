"""Named settings, cross-validated and ranked."""
