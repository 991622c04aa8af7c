"""Recovery from a full GPU: free what the failed attempt held, then try with half the tokens."""

import gc
import logging
import re
from collections.abc import Callable

import torch

from whentoask.core.errors import UserError
from whentoask.models.work import count_out_of_memory

# Outside torch's allocator, a full card is an AcceleratorError of CUDA, or a plain RuntimeError of
# cuBLAS, cuDNN or Triton. Their other errors, such as an illegal address, are not to be retried.
FAILED_ALLOCATION = re.compile(r"out of memory|_ALLOC(ATION)?_FAILED")

log = logging.getLogger(__name__)


def fits_in_memory(work: Callable[[], object]) -> bool:
    """Do the work, and return False if the GPU ran out of memory."""
    try:
        work()
    except RuntimeError as error:
        if not (isinstance(error, torch.OutOfMemoryError) or FAILED_ALLOCATION.search(str(error))):
            raise
    else:
        return True
    # Only here, since the exception's traceback holds the attempt's tensors until it is handled.
    count_out_of_memory()
    gc.collect()
    torch.cuda.empty_cache()
    return False


def halved(tokens: int) -> int:
    """Return the next token budget to try."""
    if tokens <= 1:
        raise UserError(
            "The GPU ran out of memory even with one sequence in a pass. Check that nothing else "
            "is using the card, or use a larger card or a smaller model."
        )
    log.warning("The GPU ran out of memory. Going on with %d tokens in a pass.", tokens // 2)
    return tokens // 2
