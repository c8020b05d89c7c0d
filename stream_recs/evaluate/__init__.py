"""Replays a log through the production engine, predicting before learning, and reports each model's quality."""
