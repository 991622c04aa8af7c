# For type checkers and editors, since __init__.py imports each name only when it is wanted.
from whentoask.api import dataset as dataset
from whentoask.api import environment as environment
from whentoask.api import evaluate as evaluate
from whentoask.api import items as items
from whentoask.api import score as score
from whentoask.core.errors import UserError as UserError
from whentoask.core.layout import __version__ as __version__
from whentoask.environments.playable import GymEnvironment as GymEnvironment
from whentoask.report.loaded import Results as Results
from whentoask.report.loaded import load as load
