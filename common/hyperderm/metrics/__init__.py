"""How good a model is: scores from counts that add up, and their intervals."""
