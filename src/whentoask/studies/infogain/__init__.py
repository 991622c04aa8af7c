"""Does a clarifier that is rewarded for information gain help an agent that uses tools?"""

from whentoask.environments.taubench.replay import replay

__all__ = ["replay"]
