"""The exhibits, which are tables and figures with captions, and the documents that hold them."""
