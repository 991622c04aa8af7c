"""Does a clarifier that is rewarded for information gain help an agent that uses tools?"""

from whentoask.studies.infogain.taubench.replay import replay
from whentoask.studies.infogain.taubench.trials import pass_hat_k

__all__ = ["pass_hat_k", "replay"]
