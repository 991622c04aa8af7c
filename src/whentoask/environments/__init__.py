"""How an episode goes: what the model sees, who replies, when it ends, and what it earns."""
