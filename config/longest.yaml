# The tokens of the longest prompt that a job can meet. `plan` adds up a job's memory at this length,
# and a full-size rehearsal pads every prompt to it.
#
# The first of these that is listed counts: a step with a role, a step, a data set, a study. Each
# comment has the longest in the files that could be measured, by SmolLM2's tokenizer. The rest is
# room for the larger training files, and for the turns that a model adds.
predict.episodes agent: 18000 # 16,000: the longest of GPT-4o's logged episodes, with the tools
predict.episodes user: 4000 # who sees no tool's result
predict.judge: 600 # one question with two answers
predict.judge_check: 600
abgcoqa: 1800 # about 1,100
ambigqa_readings: 400 # 109
iglu: 400 # 141
in3: 400 # 78
pacific: 4000 # 2,943
bace: 11000 # 8,612, in a scene of very many items
controls: 11000
apa: 400 # the prompt that rewrites a question
colorgrid: 1000 # with the image
infogain: 2200 # 1,764: a context, and the goal that is scored after it
matrix: 4000 # PACIFIC's
