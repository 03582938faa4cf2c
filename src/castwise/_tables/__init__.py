"""`ArrayDataset`, and the frames, columns and memory maps that it is made from."""
