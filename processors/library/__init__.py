"""The `library` role: one published pointer for each slot of an asset, and clean-up."""
