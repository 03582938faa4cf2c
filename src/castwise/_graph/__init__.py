"""What a data set does to make a batch, as data. This package knows no loader and no bytecode."""
