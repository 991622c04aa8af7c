"""The methods that fit several benchmarks. One that fits only one is in its benchmark's folder.

finetuning.py has SFT, DPO and GRPO, prompting.py the methods that train nothing, critics/ BACE and
ArCHer, and apa/ APA with its baselines. costs.py estimates their work.
"""
