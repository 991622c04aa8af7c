"""SFT, DPO and GRPO on TRL and PEFT. Nothing here knows a study."""
