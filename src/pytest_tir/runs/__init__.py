"""What a run stores: results, its summary, its folder and the official format."""
