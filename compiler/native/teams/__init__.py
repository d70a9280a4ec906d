"""Runs a loop's iterations in batches that can be undone: on all cores in a team, or in order in a sprint."""
