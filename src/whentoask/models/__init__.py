"""Generation and teacher-forced scoring, on a local model or through an endpoint."""
