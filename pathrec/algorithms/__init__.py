"""Path counts, similarity measures, walks and neighbours: arrays in, arrays out."""
