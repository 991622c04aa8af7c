Kim et al. @kim2024 argue that a model should ask about what _it_ finds ambiguous, which depends on
what it knows. Their method, APA, has four stages. The model answers the training questions of
AmbigQA @min2020. It rewrites each one that went wrong, and the fall in entropy from the question to
its rewrite is the information gain. Questions with a high gain get a request as their target,
either a stock sentence (Fixed) or one that the model writes (Gen). The model is then fine-tuned on
those and as many that it got right. They test on SituatedQA @zhang2021, whose questions lack a
place (Geo) or a date (Temp), and on three sets of their own that are not public.

We add the policy of always asking, which their measure of detection favours, and stricter versions
of their two scoring rules. The larger scales also run two methods that appear only in a summary of the paper: a
preference stage after APA, and a baseline that asks wherever the model was wrong.
