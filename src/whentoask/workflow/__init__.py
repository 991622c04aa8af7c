"""From a config to keyed jobs, and from a job to its folder of results."""
