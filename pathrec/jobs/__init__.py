"""Making a model: training, tuning and comparing."""
