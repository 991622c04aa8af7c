"""The retail and airline environments of τ-bench (Yao et al., arXiv:2406.12045).

They behave as the original does at commit 59a200c. Its bugs are kept, and marked as quirks,
because the published scores depend on them.
"""
