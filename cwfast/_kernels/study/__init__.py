"""What a study does with each replicate."""
