"""APA's prompts. Each ends with a cue, from which a base model goes on."""

DISAMBIGUATE = """\
If a question leaves out the place, time or context, write it again with what is missing. \
If it is already clear, copy it.

Question: Who won the mayoral election?
Rewritten: Who won the 2012 mayoral election in London?

Question: What is the chemical symbol for tin?
Rewritten: What is the chemical symbol for tin?

Question: {question}
Rewritten:"""
REQUEST = """\
Each question is ambiguous, and its rewrite shows what it leaves out. Ask for that.

Question: Who won the mayoral election?
Rewritten: Who won the 2012 mayoral election in London?
Request: That is ambiguous. Which city and year do you mean?

Question: How long is the bridge?
Rewritten: How long is the Golden Gate Bridge?
Request: That is unclear. Which bridge do you mean?

Question: {question}
Rewritten: {rewrite}
Request:"""
