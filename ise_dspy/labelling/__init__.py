"""From a raw log to labels: a model's, the questions that are worth a person's time, and the answers."""
