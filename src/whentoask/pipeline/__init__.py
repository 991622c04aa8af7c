"""From a config to the plan of a whole run, and from each job to its folder of results."""
