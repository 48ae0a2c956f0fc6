"""`logsumexp` and `softmax` with weights and masks."""
