"""Looking after a model in service: new limits, a candidate against the live bundle, promotion and retraining."""
