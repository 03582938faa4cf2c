"""Turns a data set into a graph, without running any of its code."""
