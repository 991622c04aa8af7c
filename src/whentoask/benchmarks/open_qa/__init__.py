"""AmbigQA, SituatedQA and the Ambig* sets: open-domain questions, answered in one turn."""
