"""Kim et al.: teach a model to ask about the questions that it perceives as ambiguous itself."""
