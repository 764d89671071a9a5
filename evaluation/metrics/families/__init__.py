"""What several built-in metrics share."""
