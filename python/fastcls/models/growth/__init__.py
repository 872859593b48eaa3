"""Making room in a trained model for what later rows bring, without changing what it computes."""
