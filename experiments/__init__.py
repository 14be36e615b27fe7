"""Trains and scores one given model."""
