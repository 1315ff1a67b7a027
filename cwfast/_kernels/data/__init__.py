"""Passes over tables of votes."""
