This section replicates nothing. It puts the methods of the other studies to data of your own, in
the two steps of Su and Healey @su2026: the model answers or asks, and if it asks, it gets the
data's reply and answers. The prompting baselines and APA follow Kim et al. @kim2024. DPO and
GRPO start from the SFT model. No claim was written down beforehand, so there are no verdicts.
